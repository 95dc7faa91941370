"""Real Whisper and CTC architectures with a few random weights, saved to a folder: recognisers with no download."""

import json
import string

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]


def tiny_whisper(folder, seed=0, multilingual=True, seconds=30, max_tokens=48):
    """A byte-level Whisper that babbles letters, differently for each clip. Returns the `source` to load."""
    alphabet = sorted(ByteLevel.alphabet())
    names = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startofprev", "notimestamps"]
    special = [f"<|{name}|>" for name in names]
    ids = {token: index for index, token in enumerate(alphabet + special)}
    transformers.WhisperTokenizer(vocab=ids, merges=[], extra_special_tokens=special[1:]).save_pretrained(folder)
    end, start = ids["<|endoftext|>"], ids["<|startoftranscript|>"]
    marks = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        vocab_size=len(ids),
        d_model=16,
        max_source_positions=50 * seconds,
        max_target_positions=max_tokens,
        init_std=0.5,
        begin_suppress_tokens=None,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        **marks,
    )
    network = _seeded(transformers.WhisperForConditionalGeneration, config, seed)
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


def tiny_ctc(folder, seed=0, kind=transformers.Wav2Vec2ForCTC, letters=LETTERS, **tokenizer):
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
        **(
            {} if spectral else {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
        ),
    )
    _seeded(kind, config, seed).save_pretrained(folder)
    return str(folder)


def _seeded(kind, config, seed):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        network = kind(config)
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):  # they start at zero, where a forgotten one would go unseen
                parameter.normal_(std=0.05)
    return network
