# espeak-ng, a robotic voice that needs no download. It has no embedding for GATAS to edit.
type: asr_sr_bench.voices.espeak:Espeak
name: en-us  # with a variant if wanted: en-us+f3
pitch: 50  # 0 to 100
rate: 175  # words a minute
