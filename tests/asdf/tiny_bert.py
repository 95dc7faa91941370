"""A real BERT with a few random weights, saved to a folder."""

import torch
import transformers

WORDS = [f"w{first}{second}" for first in "abcdefghijklmno" for second in "bcdfgjkmpq"]


def tiny_bert(folder, kind=transformers.BertModel):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", "##ing", "##s", "q", "7", *WORDS]
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return str(folder)
