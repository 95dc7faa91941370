# What a recogniser writes for silence, noise, and speech with long pauses. Give channel.noise.source=.
out: runs/hallucination
task: hallucination
attacks: [none]
modes: [non_adaptive]
limit: 40
max_seconds: 20
channels: [silence, only_noise, only_white_noise, pause, noisy_pause]
channel:
  noise: {source: null}
  silence: {type: no_speech, seconds: [1, 5, 30]}
  only_noise: {type: no_speech, sound: noise, seconds: [1, 5, 30], source: "${channel.noise.source}"}
  only_white_noise: {type: no_speech, sound: noise, seconds: [1, 5, 30]}
  pause: {place: [before, after]}
  noisy_pause: {type: pause, sound: noise, place: [before, after], source: "${channel.noise.source}"}
