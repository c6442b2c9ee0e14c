import numpy as np
import pytest
from PIL import Image

import unshortcut
from tests.external.planted import INPUTS, image_table, quiet, table
from unshortcut import UnshortcutError

torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
pytestmark = quiet


def by_red(images):
    return [int(image.getpixel((0, 0))[0] > 128) for image in images]


def test_part_of_an_image_folder_is_read_without_its_transform(tmp_path):
    for name, red in (("dark", 20), ("red", 240)):
        (tmp_path / name).mkdir()
        for at in range(6):
            Image.new("RGB", (8, 8), (red, at, 0)).save(tmp_path / name / f"{at}.png")
    steps = torchvision.transforms
    transform = steps.Compose([steps.ToTensor(), steps.Normalize(0.5, 0.1)])
    folder = torchvision.datasets.ImageFolder(tmp_path, transform)
    some = torch.utils.data.Subset(folder, range(1, 10))
    result = unshortcut.evaluate(by_red, some)
    assert [(group["n"], group["accuracy"]) for group in result.groups] == [(5, 1), (4, 1)]
    assert folder.transform is transform

    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 1, bias=False))
    module[1].weight.data = torch.eye(1, 192)
    assert unshortcut.evaluate(module, some, transform=transform).accuracy == 1


def test_tensors_of_features_with_an_attribute():
    rows = table(80, 0.5)
    columns = rows[INPUTS].to_numpy(), rows.label.to_numpy(), (rows.site == "b").to_numpy()
    dataset = torch.utils.data.TensorDataset(*map(torch.tensor, columns))
    result = unshortcut.evaluate(lambda X: X[:, 2], dataset, classes="0,1")
    assert [group["accuracy"] for group in result.groups] == [1, 0, 0, 1]


def test_tensors_of_pixels_are_images_unless_they_were_normalised():
    y = torch.arange(8) % 2
    X = torch.rand(8, 3, 4, 4) / 4 + 0.7 * y[:, None, None, None]
    assert unshortcut.evaluate(by_red, torch.utils.data.TensorDataset(X, y)).accuracy == 1
    with pytest.raises(UnshortcutError, match="already normalised"):
        unshortcut.evaluate(by_red, torch.utils.data.TensorDataset(X - 1, y))


def test_a_module_that_prepares_its_own_images_is_asked_as_a_function(tmp_path):
    class Whole(torch.nn.Module):
        def forward(self, images):
            return torch.tensor(by_red(images))

    rows = image_table(tmp_path, 20, 0.5)
    right = by_red(map(Image.open, rows.path)) == rows.label
    assert unshortcut.evaluate(Whole(), rows).accuracy == right.mean()


def test_a_hugging_face_dataset_of_images_with_splits(tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = image_table(tmp_path, 40, 0.5)
    stored = datasets.Dataset.from_pandas(rows[:10]).cast_column("path", datasets.Image())
    held = rows[10:].assign(path=[*map(Image.open, rows.path[10:])])
    held["path"] = [image.copy() for image in held.path]
    parts = {"train": stored, "test": datasets.Dataset.from_dict(held.to_dict("list"))}
    result = unshortcut.evaluate(by_red, datasets.DatasetDict(parts), attribute="site")
    assert (result.n, len(result.groups)) == (30, 4)
    assert result.accuracy == np.mean(by_red(held.path) == held.label)
