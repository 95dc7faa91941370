# A recogniser behind a server that speaks OpenAI's transcription protocol.
type: asr_sr_bench.models.endpoint:Endpoint
url: ""  # the base, as in https://HOST/v1; there is no default
name: ""  # the server's name for its model
key_env: null  # the name of the environment variable that holds the key
language: null  # by default the run's
fields: ""  # further form fields, as in temperature_inc=0&prompt=Hello
version: ""  # your own label: change it when the model behind the name changes
timeout: 60.0  # seconds for one attempt
retries: 5
in_flight: 4  # requests at once
per_minute: null
max_requests: null  # for one command, with every attempt counted
