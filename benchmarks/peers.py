"""The peers, called as their documentation shows."""

from contextlib import nullcontext

import foolbox
import torch
import torchattacks
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.trainer import AdversarialTrainerMadryPGD, AdversarialTrainerTRADESPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn
from torch.nn import functional as F

EPS, STEP = 8 / 255, 2 / 255


def sgd(model: nn.Module, lr: float = 0.1) -> torch.optim.SGD:
    """The optimiser that every side uses."""
    return torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9, weight_decay=5e-4)


class _Whole(nn.Module):
    """ART takes an `nn.Sequential` apart, and its TRADES trainer then reads the first layer as the logits."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x)
        return logits


def _classifier(model: nn.Module, x: Tensor) -> PyTorchClassifier:
    device = "gpu" if x.is_cuda else "cpu"
    return PyTorchClassifier(
        _Whole(model), nn.CrossEntropyLoss(), (3, 32, 32), 10, sgd(model), clip_values=(0, 1), device_type=device
    )


def _art_pgd(classifier: PyTorchClassifier, steps: int, batch: int) -> ProjectedGradientDescent:
    return ProjectedGradientDescent(
        classifier, eps=EPS, eps_step=STEP, max_iter=steps, num_random_init=1, batch_size=batch, verbose=False
    )


def art_train(model: nn.Module, x: Tensor, y: Tensor, method: str, batch: int) -> None:
    """One pass with ART's trainer."""
    classifier, data = _classifier(model, x), (x.cpu().numpy(), F.one_hot(y, 10).float().cpu().numpy())
    if method == "madry":
        trainer = AdversarialTrainerMadryPGD(
            classifier, nb_epochs=1, batch_size=batch, eps=EPS, eps_step=STEP, max_iter=10
        )
        trainer.fit(*data)
    else:
        AdversarialTrainerTRADESPyTorch(classifier, _art_pgd(classifier, 10, batch), beta=1.0).fit(
            *data, batch_size=batch, nb_epochs=1
        )


def loop_train(model: nn.Module, x: Tensor, y: Tensor, method: str, batch: int, peer: str, tuned: bool = False) -> None:
    """One pass of a plain PyTorch loop around a peer's attack. `tuned` adds autocast and channels-last."""
    if tuned:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = sgd(model)
    attack = (torchattacks.PGD if method == "madry" else torchattacks.TPGD)(model, eps=EPS, alpha=STEP, steps=10)
    for images, labels in zip(x.split(batch), y.split(batch), strict=True):
        with torch.autocast(x.device.type, torch.bfloat16) if tuned else nullcontext():
            adversarial = _foolbox(model, images, labels, 10) if peer == "foolbox" else attack(images, labels)
            model.train()
            if method == "madry":
                loss = F.cross_entropy(model(adversarial), labels)
            else:
                logits = model(images)
                divergence = F.kl_div(model(adversarial).log_softmax(1), logits.softmax(1), reduction="batchmean")
                loss = F.cross_entropy(logits, labels) + divergence
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def _foolbox(model: nn.Module, x: Tensor, y: Tensor, steps: int) -> Tensor:
    wrapped = foolbox.PyTorchModel(model.eval(), bounds=(0, 1), device=x.device)
    clipped: Tensor = foolbox.attacks.LinfPGD(abs_stepsize=STEP, steps=steps)(wrapped, x, y, epsilons=EPS)[1]
    return clipped


def pgd20_accuracy(model: nn.Module, x: Tensor, y: Tensor, batch: int, peer: str, tuned: bool = False) -> float:
    """The share of images that a peer's PGD-20 leaves correct."""
    if tuned:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)  # type: ignore[call-overload]
    right = 0
    for images, labels in zip(x.split(batch), y.split(batch), strict=True):
        with torch.autocast(x.device.type, torch.bfloat16) if tuned else nullcontext():
            if peer == "ART":
                found = _art_pgd(_classifier(model, x), 20, batch).generate(images.cpu().numpy(), labels.cpu().numpy())
                adversarial = torch.from_numpy(found).to(x.device)
            elif peer == "foolbox":
                adversarial = _foolbox(model, images, labels, 20)
            else:
                adversarial = torchattacks.PGD(model, eps=EPS, alpha=STEP, steps=20)(images, labels)
            with torch.no_grad():
                right += int((model.eval()(adversarial).argmax(1) == labels).sum())
    return right / len(x)
