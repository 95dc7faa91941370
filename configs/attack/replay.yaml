# Spoofs for task=trials and task=spoof: test clips, after a room and a simulated loudspeaker.
type: asr_sr_bench.attacks.spoofers:Replay
clips: 200  # the most that are spoofed
rt60: short  # of the attacker's room: any, short, medium, long or very_long
source: null  # a folder of recorded rooms; by default they are simulated
drive: 1.0  # of the loudspeaker's tanh
