import sysconfig
from pathlib import Path

from bench import wrong_masks


def test_other_peoples_code_has_no_mask_in_the_wrong_place():
    """A sample of bench/wrong_masks.py, from packages that deal in passwords and URLs."""
    packages = Path(sysconfig.get_path("purelib"))
    names = ("google/oauth2", "sqlalchemy/engine", "httpx", "redis")
    files = wrong_masks.source_files(packages / name for name in names)
    redactor = wrong_masks.ordinary_redactor()
    masks = [mask for path in files for mask in wrong_masks.masks_in(path, redactor)]
    assert len(files) > 100
    assert masks
    assert [mask for mask in masks if mask.fault] == []
