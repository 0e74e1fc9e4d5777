import pytest
import torch
from torch import nn

from rctlib import evaluate

B = torch.backends
LEVELS = (B.cuda.matmul, B.cudnn.conv, B.cudnn.rnn, B.mkldnn.matmul, B.mkldnn.conv)
SETTINGS = {
    "nothing": lambda: None,
    "old": lambda: setattr(B.cuda.matmul, "allow_tf32", True),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "new": lambda: setattr(B, "fp32_precision", "tf32"),
    "new, off": lambda: setattr(B, "fp32_precision", "ieee"),
    "one product": lambda: setattr(B.cuda.matmul, "fp32_precision", "tf32"),
    "mixed": lambda: (torch.set_float32_matmul_precision("high"), setattr(B.cuda.matmul, "fp32_precision", "ieee")),
}


def settings():
    older = []
    for read in (torch.get_float32_matmul_precision, lambda: B.cuda.matmul.allow_tf32, lambda: B.cudnn.allow_tf32):
        try:
            older.append(read())
        except RuntimeError:
            older.append("mixed")
    return [level.fp32_precision for level in (B, *LEVELS)], older


@pytest.mark.parametrize("name", SETTINGS)
def test_verdicts_are_in_true_fp32_and_the_callers_settings_come_back(name):
    model, seen, start = nn.Linear(2, 2), [], settings()
    model.register_forward_hook(lambda *_: seen.append({level.fp32_precision for level in LEVELS}))
    try:
        SETTINGS[name]()
        before = settings()
        evaluate.predict(model, torch.rand(3, 2))
        assert seen[-1] == {"ieee"} and settings() == before
    finally:
        torch.set_float32_matmul_precision("highest")
        B.fp32_precision = B.cuda.matmul.fp32_precision = B.mkldnn.matmul.fp32_precision = "none"
    assert settings() == start
