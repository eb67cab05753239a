"""Trains a small network on tinygrad's CUDA device, with TinyJit replaying each step as a graph."""

import numpy as np
from tinygrad import Context, Tensor, TinyJit, nn


def main() -> None:
    Tensor.manual_seed(0)
    points = np.random.default_rng(0).uniform(-1, 1, (256, 2)).astype(np.float32)
    is_inside = (np.square(points).sum(1) < 0.6).astype(np.int32)
    x, y = Tensor(points).realize(), Tensor(is_inside).realize()

    hidden, output = nn.Linear(2, 32), nn.Linear(32, 2)
    optimizer = nn.optim.Adam(nn.state.get_parameters([hidden, output]), lr=0.03)

    @TinyJit
    def step() -> Tensor:
        optimizer.zero_grad()
        loss = output(hidden(x).relu()).sparse_categorical_crossentropy(y).backward()
        return loss.realize(*optimizer.schedule_step())

    with Context(TRAINING=1):
        losses = [step().item() for _ in range(100)]

    # numpy runs the trained network, so that a wrong forward pass cannot judge itself.
    activations = np.maximum(points @ hidden.weight.numpy().T + hidden.bias.numpy(), 0)
    scores = activations @ output.weight.numpy().T + output.bias.numpy()
    accuracy = np.mean(scores.argmax(1) == is_inside)
    print(f"loss {losses[0]:.3f} to {losses[-1]:.3f}, accuracy {accuracy:.0%}")
    assert accuracy > 0.95
    print("tinygrad: ok")


if __name__ == "__main__":
    with Context(DEV="CUDA"):
        main()
