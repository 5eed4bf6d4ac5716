"""Two generators that are small enough to train on a CPU, and memorize as large ones do: coarse shape first."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

HEIGHT, WIDTH = 160, 128
BATCH = 16
WARMUP_SHARE = 0.05


class Decoder(nn.Module):
    """A convolutional decoder with a learned code for each member. It gives one sample near each code."""

    LEARNING_RATE, STEPS = 3e-3, (50, 100, 200, 400, 800)
    CODE, CODE_NOISE, CHANNELS = 128, 0.2, (128, 96, 48, 24)

    def __init__(self, members: int) -> None:
        super().__init__()
        self.codes = nn.Embedding(members, self.CODE)
        grid = (self.CHANNELS[0], HEIGHT // 2 ** len(self.CHANNELS), WIDTH // 2 ** len(self.CHANNELS))
        self.layers = nn.Sequential(nn.Linear(self.CODE, int(np.prod(grid))), nn.Unflatten(1, grid))
        for before, after in pairwise(self.CHANNELS):
            convolution = nn.Conv2d(before, after, 3, padding="same")
            self.layers.extend([nn.Upsample(scale_factor=2), convolution, nn.BatchNorm2d(after), nn.SiLU()])
        self.layers.extend([nn.Conv2d(self.CHANNELS[-1], 2 * 2, 3, padding="same"), nn.PixelShuffle(2)])
        self.to(memory_format=torch.channels_last)

    def forward(self, members: Tensor) -> Tensor:
        return self.layers(torch.normal(0, self.CODE_NOISE, (len(members), self.CODE)) + self.codes(members)).float()

    def loss(self, images: Tensor, members: Tensor) -> Tensor:
        return (self(members) - images).abs().mean()

    def sample(self, count: int) -> Tensor:
        return self(torch.arange(self.codes.num_embeddings))


class Diffusion(nn.Module):
    """A transformer on patches that predicts the clean image, trained by flow matching and sampled from noise."""

    LEARNING_RATE, STEPS = 2e-3, (500, 1000, 2000, 4000)
    PATCH, TOKEN, HEADS, LAYERS = 16, 192, 4, 4
    TIME_FREQUENCIES = 3 * torch.arange(16)
    TIME_LOGIT = (-1.5, 1.2)  # mean and deviation: most training goes to the noisy end, where the person is chosen
    SAMPLING_TIMES = (*(torch.linspace(0, 0.85, 16) ** 2).tolist(), 1.0)  # 0 is noise and 1 an image
    POOLING, CONTEXT_HIDDEN, CONTEXT = 4, 512, 64
    POSITION_SCALE = 0.3

    def __init__(self, members: int) -> None:
        super().__init__()
        grid = (HEIGHT // self.PATCH, WIDTH // self.PATCH)
        tokens = (grid[0] * grid[1], self.TOKEN)
        self.positions = nn.Parameter(torch.normal(0, self.POSITION_SCALE, tokens))
        self.to_patches = nn.Sequential(nn.PixelUnshuffle(self.PATCH), nn.Flatten(2))
        self.from_patches = nn.Sequential(nn.Unflatten(2, grid), nn.PixelShuffle(self.PATCH))
        self.embed, self.unembed = nn.Linear(self.PATCH**2, self.TOKEN), nn.Linear(self.TOKEN, self.PATCH**2)
        self.embed_time = nn.Linear(len(self.TIME_FREQUENCIES), self.TOKEN)
        # A view of the whole image for every token, which attention alone would take far longer to learn.
        self.context = nn.Sequential(
            nn.AvgPool2d(self.POOLING),
            nn.Flatten(),
            nn.Linear(HEIGHT * WIDTH // self.POOLING**2, self.CONTEXT_HIDDEN),
            nn.SiLU(),
            nn.Linear(self.CONTEXT_HIDDEN, self.CONTEXT),
            nn.LayerNorm(self.CONTEXT),
            nn.Linear(self.CONTEXT, self.positions.numel()),
            nn.Unflatten(1, tokens),
        )
        options = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
        layer = nn.TransformerEncoderLayer(self.TOKEN, self.HEADS, 3 * self.TOKEN, **options)
        self.layers = nn.TransformerEncoder(layer, self.LAYERS, nn.LayerNorm(self.TOKEN), enable_nested_tensor=False)

    def forward(self, noisy: Tensor, times: Tensor) -> Tensor:
        time_tokens = self.embed_time(torch.cos(times.view(-1, 1, 1) * self.TIME_FREQUENCIES))
        tokens = self.embed(self.to_patches(noisy).mT) + self.positions + self.context(noisy) + time_tokens
        return self.from_patches(self.unembed(self.layers(tokens)).mT).float()

    def loss(self, images: Tensor, members: Tensor) -> Tensor:
        times = torch.normal(*self.TIME_LOGIT, (len(images), 1, 1, 1)).sigmoid()
        return (self(torch.randn_like(images).lerp(images, times), times) - images).square().mean()

    def sample(self, count: int) -> Tensor:
        images = torch.randn(count, 1, HEIGHT, WIDTH)
        for start, end in pairwise(self.SAMPLING_TIMES):
            images = images.lerp(self(images, torch.full((count,), start)), (end - start) / (1 - start))
        return images


MODELS = {"decoder": Decoder, "diffusion": Diffusion}


def train(kind: str, members: np.ndarray, steps: Sequence[int], count: int, seed: int) -> Iterator[np.ndarray]:
    """Train on N×HEIGHT×WIDTH images, and give samples after each of the ascending `steps`."""
    torch.manual_seed(seed)
    mean, spread = members.mean(axis=0), members.std(axis=0).mean()
    images, model = torch.from_numpy((members - mean) / spread).unsqueeze(1), MODELS[kind](len(members))
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, model.LEARNING_RATE, steps[-1], pct_start=WARMUP_SHARE, cycle_momentum=False
    )
    native_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # emulated, it is slower than float32
    for done, until in pairwise([0, *steps]):
        for _ in range(done, until):
            batch = torch.randint(len(members), (BATCH,))
            with torch.autocast("cpu", enabled=native_bfloat16):
                loss = model.loss(images[batch], batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            rates.step()
        with torch.no_grad(), torch.autocast("cpu", enabled=native_bfloat16):
            samples = model.sample(count)
        yield mean + spread * samples.squeeze(1).numpy()
