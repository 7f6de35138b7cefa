"""Train a tiny GPT-2 on a run. Usage: python examples/train.py RUN_FILE"""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import tokenloom as tl


def make_model(run: tl.Run) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    vocab_size = run.corpora[0].tokenizer.vocab_size
    return GPT2LMHeadModel(GPT2Config(vocab_size=vocab_size, n_positions=run.seq_len, n_embd=32, n_layer=2, n_head=2))


def train(model: GPT2LMHeadModel, run: tl.Run) -> list[float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    loader, losses = tl.Loader(run, convert=tl.Batch.to_hf), []
    for inputs in loader:
        loss = model(**inputs).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        print(f"step {loader.step}: loss {losses[-1]:.3f}")
    return losses


if __name__ == "__main__":
    planned = tl.Run.load(sys.argv[1])
    train(make_model(planned), planned)
