"""Real architectures with a few random weights, saved to a folder: recognisers with no download."""

import io
import json
import string

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models
from tokenizers.pre_tokenizers import ByteLevel

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]


def tiny_whisper(folder, seed=0, multilingual=True, seconds=30, max_tokens=48, times=False):
    """A byte-level Whisper that babbles letters, differently for each clip. Returns the `source` to load.

    With `times` it also has tokens for times and for no speech.
    """
    alphabet = sorted(ByteLevel.alphabet())
    names = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startofprev", "notimestamps"]
    if times:
        names.insert(-1, "nospeech")
    special = [f"<|{name}|>" for name in names]
    ids = {token: index for index, token in enumerate(alphabet + special)}
    transformers.WhisperTokenizer(vocab=ids, merges=[], extra_special_tokens=special[1:]).save_pretrained(folder)
    end, start = ids["<|endoftext|>"], ids["<|startoftranscript|>"]
    marks = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        vocab_size=len(ids) + (50 * seconds + 1 if times else 0),
        d_model=16,
        max_source_positions=50 * seconds,
        max_target_positions=max_tokens,
        init_std=0.5,
        begin_suppress_tokens=None,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        **marks,
    )
    network = seeded(transformers.WhisperForConditionalGeneration, config, seed)
    network.generation_config = transformers.GenerationConfig(
        max_length=max_tokens,
        suppress_tokens=[i for token, i in ids.items() if token not in [*string.ascii_lowercase, "Ġ", special[0]]],
        begin_suppress_tokens=[ids["Ġ"], end],
        no_timestamps_token_id=ids["<|notimestamps|>"],
        is_multilingual=multilingual,
        **marks,
    )
    if multilingual:
        network.generation_config.lang_to_id = {token: ids[token] for token in ("<|en|>", "<|de|>")}
        network.generation_config.task_to_id = {task: ids[f"<|{task}|>"] for task in ("translate", "transcribe")}
    network.save_pretrained(folder)
    return str(folder)


def tiny_ctc(folder, seed=0, kind=transformers.Wav2Vec2ForCTC, letters=LETTERS, settings=None, **tokenizer):
    """A wav2vec2 with a group norm and, by default, a vocabulary in capitals. Returns the `source` to load."""
    spectral = kind is transformers.Wav2Vec2BertForCTC
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), **tokenizer).save_pretrained(folder)
    extractor = transformers.SeamlessM4TFeatureExtractor if spectral else transformers.Wav2Vec2FeatureExtractor
    extractor().save_pretrained(folder)
    config = kind.config_class(
        vocab_size=len(letters),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.5,
        **settings or {},
        **(
            {} if spectral else {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
        ),
    )
    seeded(kind, config, seed).save_pretrained(folder)
    return str(folder)


def tiny_moonshine(folder, seed=0):
    """A Moonshine that babbles letters, and states no limit on their number. Returns the `source` to load."""
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True)
    transformers.Wav2Vec2Processor(extractor, letter_tokenizer()).save_pretrained(folder)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.MoonshineConfig(
        vocab_size=len(letter_tokenizer()),
        hidden_size=16,
        intermediate_size=32,
        initializer_range=0.5,
        tie_word_embeddings=False,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    seeded(transformers.MoonshineForConditionalGeneration, config, seed).save_pretrained(folder)
    return str(folder)


def tiny_speech2text(folder, seed=0):
    """A Speech2Text that babbles at most 11 letters, found by two beams. Returns the `source` to load."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase]
    trained, sentences = io.BytesIO(), iter([" ".join(string.ascii_lowercase)])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=trained, model_type="char", minloglevel=2
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "letters.model").write_bytes(trained.getvalue())
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    tokenizer = transformers.Speech2TextTokenizer(str(folder / "vocab.json"), str(folder / "letters.model"))
    transformers.Speech2TextProcessor(transformers.Speech2TextFeatureExtractor(), tokenizer).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.Speech2TextConfig(
        vocab_size=len(pieces),
        d_model=16,
        conv_channels=16,
        init_std=0.5,
        tie_word_embeddings=False,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    network = seeded(transformers.Speech2TextForConditionalGeneration, config, seed)
    network.generation_config.update(max_length=12, num_beams=2)
    network.save_pretrained(folder)
    return str(folder)


def letter_tokenizer(**special):
    pieces = ["<unk>", "<s>", "</s>", " ", *string.ascii_lowercase]
    letters = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, [], unk_token="<unk>"))
    letters.decoder = decoders.Fuse()
    marks = {"unk_token": "<unk>", "pad_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.TokenizersBackend(tokenizer_object=letters, extra_special_tokens=special, **marks)


def seeded(kind, config, seed):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        network = kind(config)
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):  # they start at zero, where a forgotten one would go unseen
                parameter.normal_(std=0.05)
    return network
