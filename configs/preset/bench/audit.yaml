# One model's robustness card: whatever applies to it, within audit.minutes.
out: runs/audit
audit: {minutes: 10}
modes: [adaptive]
perceptual_clips: null
attacks: [random, kenansville, fakebob, pgd, auto, copy_synthesis, replay]
attack:
  fakebob: {iterations: 10}
  copy_synthesis: {clips: 40}
  replay: {clips: 40}
channels: [noise, room, telephone, packet_loss, clipping, quiet, gain]
channel:
  noise: {snr_db: [10, 0]}
  telephone: {codec: gsm}
  packet_loss: {share: 0.1}
  quiet: {gain_db: -12}
  gain: {factor: 4}  # 12 dB up
