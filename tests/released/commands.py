"""The commands that made each release's samples. They run in a folder that `folders.lay_out` has filled."""

AUDIONET = "models=runs/audionet/model.ckpt"
_SHORT = "data.root=known epochs=10 batch_size=8 crop_seconds=0.4"
_OWN_TRAINED = "model.mine.type=my_trainable:MeanOfBands defense.gain.type=my_trainable:Gain"

_FIRST_TRAININGS = {
    "audionet": f"{_SHORT} epochs=30 adversarial=fgsm",
    "ivector_plda": "data.root=known speakers=4 models=ivector_plda model.ivector_plda.components=2 "
    "model.ivector_plda.cepstra=8 model.ivector_plda.embedding_size=6 model.ivector_plda.lda_size=3",
    "xvector_plda": f"{_SHORT} speakers=4 models=xvector_plda model.xvector_plda.width=8 "
    "model.xvector_plda.pooled_width=8 model.xvector_plda.embedding_size=6 model.xvector_plda.lda_size=3 "
    "defenses=qt defense.qt.step=128",
    "ecapa": f"{_SHORT} speakers=4 models=ecapa model.ecapa.width=8 model.ecapa.bottleneck=4 model.ecapa.bands=16 "
    "model.ecapa.embedding_size=6 model.ecapa.lda_size=3",
    "mine": f"{_SHORT} learning_rate=0.05 models=mine defenses=gain {_OWN_TRAINED}",
}

_ENROLLED = "data.root=strangers enrollment.utterances=2 enrollment.calibration_share=0.6 attacks=fgsm limit=4"
_OVERLAP = "defenses=[qt,at] defense.qt.step=2 defense.at.snr_db=-10 attack.fgsm.eot_draws=2 judge_draws=2"
_SPHINX_AND_CTC = "models=[pocketsphinx,wav2vec2] model.wav2vec2.source=ctc"
_COMMAND = "model.command.command=./hear.sh"
_VOICE = "texts=texts.txt tts=espeak voice.espeak.name=en-us+f3 voice.espeak.rate=150"
_JUDGES = "generation.embedding_model=null generation.naturalness=dnsmos"
_DEFENSES = "aac_c,aac_v,amr,any_codec,as,at,bpf,ds,fc_o_k,fc_o_wk,lpf,mp3_c,mp3_v,ms,opus,qt,speex,qt+ms,qt/ms"

_FIRST_RUNS = {
    "csi_ne": f"data.root=known {AUDIONET} attacks=fgsm attack.fgsm.epsilon=[0.002,0.1] attack.fgsm.eot_draws=2 "
    "defenses=[none,at] judge_draws=3 limit=2",
    "csi_e": f"{_ENROLLED} task=csi_e models=[runs/ivector_plda,runs/xvector_plda,runs/ecapa] save_audio=false",
    "sv": f"{_ENROLLED} {AUDIONET} task=sv",
    "osi": f"{_ENROLLED} {AUDIONET} task=osi save_audio=false",
    "every_attack": f"data.root=known {AUDIONET} limit=1 modes=adaptive save_audio=false max_queries=60 "
    "attacks=[apgd,auto,cw2,cw_inf,fakebob,kenansville,pgd,siren] attack.apgd.steps=3 attack.cw2.rounds=1 "
    "attack.cw2.steps=3 attack.cw_inf.steps=2 attack.fakebob.iterations=2 attack.fakebob.nes_samples=4 "
    "attack.siren.particles=3 attack.siren.epochs=1 attack.siren.iterations=2",
    "every_defense": f"data.root=known {AUDIONET} limit=1 modes=non_adaptive attacks=none judge_draws=2 "
    f"defenses=[{_DEFENSES}]",
    "asr": "data.root=speech models=pocketsphinx attacks=kenansville attack.kenansville.steps=2 limit=2",
    "asr_targeted": "data.root=speech models=[wav2vec2,whisper] model.wav2vec2.source=ctc model.whisper.source=whisper "
    "attacks=[fgsm,cw_asr] attack.cw_asr.steps=2 targeted=true target=no limit=1 modes=adaptive save_audio=false",
    "generated": f"{_VOICE} {_JUDGES} models=pocketsphinx generation.second_opinion=wav2vec2 "
    "model.wav2vec2.source=ctc attacks=[waveform,kenansville] attack.waveform.population=2 max_queries=2 limit=1",
    "asdf": f"{_VOICE} {_SPHINX_AND_CTC} mutator=plurality limit=1",
    "sv_overlap": f"{_ENROLLED} {AUDIONET} task=sv {_OVERLAP} limit=2",
    "osi_overlap": f"{_ENROLLED} {AUDIONET} task=osi {_OVERLAP} save_audio=false",
    "own_classes": f"{_ENROLLED} task=csi_e limit=2 models=echoes model.echoes.type=my_parts:Echoes "
    "model.echoes.weights=lags.txt defenses=[none,filter] defense.filter.type=my_parts:Filter "
    "defense.filter.weights=taps.txt",
    "own_checkpoint": f"data.root=known models=runs/mine {_OWN_TRAINED} attacks=fgsm save_audio=false",
    "own_command": f"data.root=speech models=command {_COMMAND} attacks=none defenses=[none,qt]",
    "own_generated": f"{_VOICE} {_JUDGES} models=command {_COMMAND} generation.second_opinion=null "
    "attacks=waveform attack.waveform.population=2 max_queries=2 generation.skip=1 limit=2",
    "own_asdf": f"{_VOICE} models=[pocketsphinx,command] {_COMMAND} mutator=none save_audio=false",
}

_CTC = "model.wav2vec2.source=ctc"
_WHISPER = "model.whisper.source=whisper"
_LEARNED = "model.mine.type=my_trainable:MeanOfBands defense.gain.type=my_learned:LearnedGain"
_STYLED = "data.root=styled.csv models=command model.command.command=./styled.sh attacks=none modes=adaptive"
_TUNING = "data.root=brief.csv epochs=1 data.test_share=0 data.validation_share=0"

_SECOND_TRAININGS = {
    "harmonic": f"{_SHORT} models=harmonic model.harmonic.width=8 noise_floor=0.01 adversarial=pgd attack.pgd.steps=1",
    "smoothed": f"{_SHORT} models=harmonic model.harmonic.width=8 defenses=smooth defense.smooth.votes=20",
    "learned": f"{_SHORT} learning_rate=0.05 models=mine defenses=gain {_LEARNED}",
    "tuned_ctc": f"{_TUNING} models=wav2vec2 {_CTC}",
    "tuned_whisper": f"{_TUNING} models=whisper {_WHISPER}",
}

_SECOND_RUNS = {
    "attacked": f"data.root=known {AUDIONET} attacks=[pgd,universal] attack.pgd.steps=2 attack.universal.steps=2 "
    "attack.universal.seconds=0.1 limit=4 save_audio=false",
    "closed_set": f"data.root=strangers {AUDIONET} task=csi_e enrollment.utterances=2 attacks=pgd attack.pgd.steps=2 "
    "attack.pgd.epsilon=0.0001 modes=adaptive save_audio=false",
    "trials": f"data.root=strangers {AUDIONET} task=trials enrollment.utterances=8 enrollment.far=0.1 attacks=none "
    "modes=adaptive channels=[none,noise] limit=8 save_audio=false group_by=speaker",
    "certified": "data.root=known models=runs/smoothed attacks=none modes=adaptive certify=true certificate.draws=50 "
    "limit=2",
    "calls": f"data.root=speech models=command {_COMMAND} attacks=none modes=adaptive channels=[none,noise,speed]",
    "styled": f"{_STYLED} channels=[none,noise] save_audio=false",
    "draws": f"{_STYLED} channels=noise channel_draws=2 save_audio=false",
    "silence": f"data.root=speech models=whisper {_WHISPER} task=hallucination attacks=none modes=adaptive "
    "channels=no_speech save_audio=false",
    "audit": f"data.root=speech models=wav2vec2 {_CTC} preset=audit attacks=[random,pgd] attack.pgd.steps=1 limit=2 "
    "channels=[telephone] save_audio=false",
}

FIRST, SECOND = "78cea07", "9a8f266"
TRAININGS = {FIRST: _FIRST_TRAININGS, SECOND: _SECOND_TRAININGS}
RUNS = {FIRST: _FIRST_RUNS, SECOND: _SECOND_RUNS}
"""By release and by the name of its folder. No name is used twice."""


def release_of(name):
    return next(release for release in RUNS if name in RUNS[release] | TRAININGS[release])


def arguments(name):
    release = release_of(name)
    words = (TRAININGS[release] | RUNS[release])[name].split()
    words += [f"out=runs/{name}", "trainer.enable_progress_bar=false", "trainer.accelerator=cpu", "wandb.mode=disabled"]
    return words if name in TRAININGS[release] else [*words, "save_report=false"]
