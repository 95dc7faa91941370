# Your own program as a recogniser: the path of a WAV file in, text out.
type: asr_sr_bench.models.command:Command
command: ""  # run without a shell; {audio} stands for the WAV file, which otherwise comes last
timeout: 60.0  # seconds a clip
language: null  # by default the run's, or else en; {language} in the command stands for its code
version: ""  # your label for the model; where we cannot see its weights, finished results are reused only under the same one
