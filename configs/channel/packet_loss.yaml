# Lost 20 ms frames. Severities: 0.02, 0.05, 0.1, 0.2.
type: asr_sr_bench.channels.telephone:PacketLoss
share: 0.05
burst: 2.0  # frames in a row, on average
fill: zeros  # or repeat
