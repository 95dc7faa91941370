# A recogniser behind a server that speaks OpenAI's transcription protocol.
type: asr_sr_bench.models.endpoint:Endpoint
url: ""  # the base, as in https://HOST/v1; there is no default
name: ""  # the server's name for its model
key_env: null  # the name of the environment variable that holds the key
language: null  # by default the run's; if nothing names one, none is sent
fields: ""  # further form fields, as in temperature_inc=0&prompt=Hello; one without a value, as in language=, is not sent
version: ""  # your label for the model; where we cannot see its weights, finished results are reused only under the same one
timeout: 60.0  # seconds for one attempt, or for each minute of longer audio
retries: 5
in_flight: 4  # requests at once
per_minute: null
max_requests: null  # for one command, with every attempt counted
max_megabytes: 25.0  # the largest file that the server takes; longer audio is sent in pieces that are cut at pauses
