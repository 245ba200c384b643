import pytest

import slrpipe
from slrpipe.models.config import NetworkConfig
from slrpipe.training.recipe import read_recipe


def test_paper_recipe_has_release_network():
    assert read_recipe("paper").network == NetworkConfig()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs = 3", "epocs"),
        ("epochs = 0", "epochs"),
        ('streams = ["joint", "joint"]', "each stream only once"),
        ('profile = "paper"\nwindow = 99', "window=99 must be even"),
        ("margin = -1", "margin"),
        ('base = "other"', "`base` must be one of default, paper"),
        ("[network]\nwidths = [32, 30]", r"widths\[1\]=30 must be divisible by graphs=8"),
        ("[network]\nkernels = [3, 4]", "must all be odd"),
        ("x =", "not a TOML"),
    ],
)
def test_invalid_recipe_error_names_file_and_setting(text, message, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(slrpipe.SlrpipeError, match=f"recipe.toml: .*{message}"):
        read_recipe(tmp_path / "recipe.toml")
