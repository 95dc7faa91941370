# Every family of channel at its severities, with no attack. Give channel.noise.source= and channel.room.source=.
out: runs/everyday
attacks: [none]
modes: [non_adaptive]
limit: 40
channels: [none, noise, white_noise, babble, crosstalk, room, telephone, packet_loss, clipping, quiet, gain, resample,
           low_pass, high_pass, echo, tremolo, bass, treble, phaser, chorus,
           speed_up, speed_down, tempo_up, tempo_down, pitch_up, pitch_down]
channel:
  noise: {snr_db: [30, 20, 10, 0], source: null}
  white_noise: {type: noise, snr_db: [30, 20, 10, 0]}
  babble: {snr_db: [20, 10, 5, 0], source: null}
  crosstalk: {type: babble, talkers: 1, snr_db: [30, 20, 10, 0], source: "${channel.babble.source}"}
  room: {rt60: [short, medium, long, very_long], noise_source: "${channel.noise.source}"}
  telephone: {codec: [band, mulaw, alaw, gsm, amr_nb]}
  packet_loss: {share: [0.02, 0.05, 0.1, 0.2]}
  clipping: {share: [0.01, 0.05, 0.2, 0.5]}
  quiet: {gain_db: [-20, -30, -40, -50]}
  gain: {factor: [10, 20, 30, 40]}
  resample: {ratio: [0.75, 0.5, 0.25, 0.125]}
  low_pass: {cutoff_hz: [4000, 2833, 1666, 500]}
  high_pass: {cutoff_hz: [500, 1333, 2166, 3000]}
  echo: {delay_ms: [125, 250, 500, 1000]}
  tremolo: {depth: [0.5, 0.66, 0.83, 1]}
  bass: {gain_db: [20, 30, 40, 50]}
  treble: {gain_db: [10, 23, 36, 50]}
  phaser: {decay: [0.3, 0.5, 0.7, 0.9]}
  chorus: {delay_ms: [30, 50, 70, 90]}
  speed_up: {type: speed, factor: [1.25, 1.5, 1.75, 2]}
  speed_down: {type: speed, factor: [0.875, 0.75, 0.625, 0.5]}
  tempo_up: {type: tempo, factor: [1.25, 1.5, 1.75, 2]}
  tempo_down: {type: tempo, factor: [0.875, 0.75, 0.625, 0.5]}
  pitch_up: {type: pitch, semitones: [3, 6, 9, 12]}
  pitch_down: {type: pitch, semitones: [-3, -6, -9, -12]}
