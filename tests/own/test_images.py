import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, SubsetRandomSampler, TensorDataset
from torchvision import datasets, transforms

from rctlib.own import framing, gather, sources
from rctlib.support import images

RAMP = np.arange(144).reshape(12, 12)


def read(source, size=None):
    found = sources.items(source)
    return gather.read_labelled(found, framing.choose(found, size))


def test_every_kind_of_image_decodes_upright_by_file_and_by_pil(tmp_path):
    rgb = np.zeros((32, 48, 3), np.uint8)
    rgb[:16, :, 0], rgb[:, :16, 2] = 255, 255
    image, exif = Image.fromarray(rgb), Image.Exif()
    exif[0x0112] = 6
    turned, grey = image.transpose(Image.Transpose.ROTATE_90), np.asarray(image.convert("L"))
    cases = [
        ("a.PNG", image.convert("RGBA"), {}, rgb),
        ("b.png", image.quantize(4), {}, rgb),
        ("b.gif", image.quantize(4), {}, rgb),
        ("c.jpg", image.convert("CMYK"), {"quality": 100}, rgb),
        ("c.tif", image.convert("CMYK"), {}, rgb),
        ("d é.jpeg", turned, {"exif": exif, "quality": 100, "subsampling": 0}, rgb),
        ("d.png", turned, {"exif": exif}, rgb),
        ("d.tif", turned, {"exif": exif}, rgb),
        ("e.webp", image, {"lossless": True}, rgb),
        ("f.png", image.convert("L"), {}, grey[..., None]),
        ("g.png", Image.fromarray(grey.astype(np.uint16) * 257), {}, grey[..., None]),
        ("g.tiff", Image.fromarray(grey.astype(np.float32) / 255), {}, grey[..., None]),
    ]
    for name, picture, options, expected in cases:
        picture.save(path := tmp_path / name, **options)
        with Image.open(path) as lazy, Image.open(path) as loaded:
            loaded.load()
            for source in (path, lazy, loaded):
                decoded = np.asarray(images.read(source))
                assert decoded.shape == rgb.shape and np.abs(decoded.astype(int) - expected).max() <= 3, name


@pytest.mark.parametrize("ink", [0, 128, 255])
@pytest.mark.parametrize("kind", ["RGBA", "LA", "P", "L", "RGB"])
def test_a_drawing_on_a_transparent_ground_shows(ink, kind, tmp_path):
    drawn = RAMP < 30
    if kind.endswith("A"):
        picture = Image.fromarray(np.dstack([np.full((12, 12), ink), 255 * drawn]).astype(np.uint8)).convert(kind)
        picture.save(path := tmp_path / "a.png")
    else:  # one colour stands for transparency
        picture = Image.fromarray(np.where(drawn, ink, 7).astype(np.uint8)).convert(kind)
        picture.save(path := tmp_path / "a.png", transparency=(7, 7, 7) if kind == "RGB" else 7)
    for source in (path, np.asarray(picture)) if kind.endswith("A") else (path,):
        assert (images.pixels(source).numpy() == np.where(drawn, ink, 0 if ink == 255 else 255)).all()


@pytest.mark.parametrize(
    ("dtype", "step", "black"),
    [(np.uint16, 1, 3000), (np.uint16, 16, 0), (np.int32, 10_000, -5000), (np.float32, 1e-6, 0)],
)
def test_deep_images_keep_their_levels_and_their_order_of_brightness(dtype, step, black, tmp_path):
    levels = [RAMP // 2, 255 - RAMP]
    arrays = [(level * step + black).astype(dtype) for level in levels]
    for i, array in enumerate(arrays):
        Image.fromarray(array).save(tmp_path / f"{i}.tif")
    for source in (arrays, np.stack(arrays), [Image.fromarray(array) for array in arrays], tmp_path):
        assert (read((source, [0, 1]))[0][:, 0].numpy() == levels).all()


def test_a_hot_pixel_does_not_set_the_range():
    array = np.arange(1024, dtype=np.uint16).reshape(32, 32, 1)
    array[0, 0] = 65535
    assert images.levels([array])[1] * 65535 < 1024


def test_sixteen_bit_colour_keeps_its_low_bytes(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    array = np.random.RandomState(0).randint(1000, size=(5, 7, 3)).astype(">u2")
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in array))
    content = chunk(b"IHDR", struct.pack(">IIBBBBB", 7, 5, 16, 2, 0, 0, 0)) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + content)
    assert (images.decode(tmp_path / "a.png") == array).all()


def test_normalised_arrays_are_refused():
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        read((torch.randn(2, 3, 12, 12), [0, 1]))


@given(st.integers(5, 90), st.integers(5, 90), st.integers(1, 16), st.sampled_from([-1, 1]))
def test_preprocessing_never_enlarges_a_perturbation(height, width, eps, lean):
    random, frame = np.random.RandomState(height), framing.Framing((36, 28), fit="pad")
    clean = random.randint(256, size=(height, width, 3))
    moved = (clean + eps * lean * random.choice([-1, 1], clean.shape, p=[0.05, 0.95])).clip(0, 255)
    frame.fill(x := frame.empty(2), sources.items([clean.astype(np.uint8), moved.astype(np.uint8)]))
    assert (x[0].int() - x[1].int()).abs().max() <= eps


def test_photographs_keep_their_shape():
    upright, lying = Image.new("RGB", (192, 256), "red"), Image.new("RGB", (256, 128), "red")
    x = read(([upright, upright, lying], [0, 1, 1]))[0]
    assert x.shape[2:] == (36, 28) and (x[:, 0] == 255).sum((1, 2)).tolist() == [36 * 28, 36 * 28, 14 * 28]


class Wrapper(Dataset):
    def __init__(self, inner, relabel=int):
        self.inner, self.relabel = inner, relabel

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return self.inner[i][0], self.relabel(self.inner[i][1]), f"{i}.png"


def test_data_as_people_hold_it(tmp_path):
    arrays, y = np.random.RandomState(0).randint(256, size=(6, 12, 12, 3), dtype=np.uint8), [0, 0, 1, 1, 2, 2]
    x, names = torch.from_numpy(arrays).permute(0, 3, 1, 2), ["a", "b", "c"]
    for i, array in enumerate(arrays):
        for root in ("all", "first" if i < 3 else "second"):
            (tmp_path / root / names[y[i]]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / root / names[y[i]] / f"{i}.png")
    every, first, second = (
        datasets.ImageFolder(tmp_path / root, transforms.ToTensor()) for root in ("all", "first", "second")
    )
    named = [
        (arrays, [names[k] for k in y]),
        datasets.ImageFolder(tmp_path / "all"),
        Subset(Subset(every, range(5, -1, -1)), torch.arange(6).flip(0)),
        ConcatDataset([first, second]),
        DataLoader(every, batch_size=4, shuffle=True, drop_last=True),
        DataLoader(ConcatDataset([every, every]), sampler=SubsetRandomSampler(range(6))),
        Wrapper(Subset(every, range(6))),
        [{"image": Image.fromarray(array), "label": names[k]} for array, k in zip(arrays, y, strict=True)],
    ]
    numbered = [
        (x / 255, torch.tensor(y)),
        (arrays.astype(int), np.array(y, float)),
        (x.numpy(), np.eye(3)[y]),
        TensorDataset(x, torch.tensor(y), torch.arange(6)),
        zip(arrays, y, strict=True),
    ]
    for i, source in enumerate(named + numbered):
        found = read(source)
        assert torch.equal(found[0], x) and found[1].tolist() == y, i
        assert found[2] == (names if i < len(named) else ["0", "1", "2"]), i
    assert read(Wrapper(every, lambda k: k % 2))[2] == ["0", "1"]
