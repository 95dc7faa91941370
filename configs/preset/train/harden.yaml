# Hardens a pretrained model against noise, rooms and the telephone, and a speaker model against attacks too. It needs audio alone.
out: runs/hard
models: []
teacher: true
augment: [noise, noise, white_noise, room, room, telephone]  # each spoiled clip meets one
channel:
  noise: {type: varied_noise, snr_db: [0, 5, 10, 15]}
  white_noise: {type: noise, snr_db: [5, 10, 20]}
  room: {delay_ms: 0}  # so that the frames stay where the teacher has them
adversarial_share: 0.25
attack:
  pgd: {steps: 2, step_size: 0.75, keep: last}
