"""Divergences and margins: from logits, in log space, one value for each example."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))


def _kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def kl_divergence(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    """KL(p ‖ q), in nats."""
    return _kl(_log_softmax(p_logits), _log_softmax(q_logits))


def js_divergence(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    """½ KL(p ‖ m) + ½ KL(q ‖ m) with m = ½ (p + q), in nats: at most ln 2."""
    log_p, log_q = _log_softmax(p_logits), _log_softmax(q_logits)
    log_m = torch.logaddexp(log_p, log_q) - math.log(2)
    return (_kl(log_p, log_m) + _kl(log_q, log_m)) / 2


def soft_cross_entropy(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    """−Σ p log q."""
    return -(_log_softmax(p_logits).exp() * _log_softmax(q_logits)).sum(-1)


def total_variation(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    """½ ‖p − q‖₁."""
    return (p_logits.softmax(-1) - q_logits.softmax(-1)).abs().sum(-1) / 2


def margin(logits: Tensor, y: Tensor) -> Tensor:
    """How far the true class's score leads the best other; negative when it trails."""
    others = logits.scatter(1, y[:, None], -math.inf)
    return logits.gather(1, y[:, None])[:, 0] - others.amax(1)


def offset_cross_entropy(scores: Tensor, y: Tensor, offset: float = math.sqrt(2), temperature: float = 0.25) -> Tensor:
    """Cross-entropy that is small only once the true score leads by `offset`."""
    shifted = scores - offset * torch.zeros_like(scores).scatter_(1, y[:, None], 1)
    return temperature * F.cross_entropy(shifted / temperature, y, reduction="none")
