"""PyTorch twins of the formulas beyond the ten, whose own are in scripts/."""

import torch
from torch import nn


class Gated(nn.Module):
    def __init__(self, features, hidden=64):
        super().__init__()
        self.both = nn.Linear(features, 2 * hidden)
        self.head = nn.Linear(hidden, 1)

    def forward(self, x):
        gate, value = self.both(x).chunk(2, -1)
        return self.head(nn.functional.silu(gate) * value).squeeze(-1)


class GRU(nn.Module):
    def __init__(self, channels=1, hidden=64):
        super().__init__()
        self.gru = nn.GRU(channels, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 1)

    def forward(self, x):
        return self.head(self.gru(x)[1][0]).squeeze(-1)


class RBF(nn.Module):
    def __init__(self, features, hidden=64):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(hidden, features))
        self.gamma = nn.Parameter(torch.full((hidden,), 0.2))
        self.head = nn.Linear(hidden, 1)

    def forward(self, x):
        distances = (x[:, None] - self.centres).square().sum(-1)
        return self.head(torch.exp(-self.gamma.square() * distances)).squeeze(-1)


class CNN(nn.Module):
    """For images of 8 by 8."""

    def __init__(self, classes, normalises):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.first_norm, self.second_norm = (nn.BatchNorm2d(size) if normalises else nn.Identity() for size in (16, 32))
        self.head = nn.Linear(32 * 2 * 2, classes)

    def forward(self, x):
        for convolution, norm in ((self.first, self.first_norm), (self.second, self.second_norm)):
            x = nn.functional.max_pool2d(norm(convolution(x)), 2).relu()
        return self.head(x.flatten(1))


class Recommender(nn.Module):
    def __init__(self, users, items, factors):
        super().__init__()
        self.a, self.p = (nn.Embedding(users, width, sparse=True) for width in (1, factors))
        self.b, self.q = (nn.Embedding(items, width, sparse=True) for width in (1, factors))
        for table in self.parameters():
            nn.init.normal_(table, std=0.1)
        self.mean = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        u, i = x.unbind(1)
        return self.mean + (self.a(u) + self.b(i))[:, 0] + (self.p(u) * self.q(i)).sum(1)
