"""Recognising the files in which tools keep keys, passwords and tokens."""

import fnmatch
import re
from pathlib import Path

from envlock.model.secrets import shows_secret

# Each is the end of a path. A folder that matches is left out as a whole.
CREDENTIALS = (
    *(".ssh", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"),
    *(".gnupg", "*.ppk", "*.p12", "*.pfx"),
    *(".env", ".env.*", "*.env", ".envrc"),
    *(".netrc", "_netrc", ".git-credentials", ".pypirc", ".npmrc", "pip.conf", ".pgpass", ".vault-token"),
    *(".aws", ".s3cfg", ".boto", ".azure", ".config/gcloud", "application_default_credentials.json"),
    *(".kube", "kubeconfig", ".docker/config.json", ".dockercfg", ".config/gh", "rclone.conf"),
    *(".huggingface/token", "huggingface/token", "huggingface/stored_tokens", "kaggle.json"),
    *(".databrickscfg", ".dvc/config.local", ".streamlit/secrets.toml"),
)
_BY_PATH = re.compile(
    "|".join(fnmatch.translate(f"*/{pattern}") for pattern in CREDENTIALS if "/" in pattern)
)
_BY_NAME = re.compile("|".join(fnmatch.translate(each) for each in CREDENTIALS if "/" not in each))

_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_PRIVATE_KEY_LINE = re.compile(rb'(?:^|"private_key": *")-----BEGIN [A-Z ]*PRIVATE KEY', re.MULTILINE)
# In these a key may follow certificates, or be a field of a service account.
_BUNDLES = (".pem", ".key", ".json")
_SEARCHED_BYTES = 16_384

CONTAINER_RECIPES = ("Dockerfile*", "*.Dockerfile", "Containerfile", "*compose*.y*ml")
# These say how to install a project, and so often hold an index's password or a URL's token.
_RECIPES = (
    *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "environment*.y*ml", "Pipfile"),
    *("pyproject.toml", "uv.toml", "pixi.toml", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
    *CONTAINER_RECIPES,
)
_RECIPE = re.compile("|".join(map(fnmatch.translate, _RECIPES)))


def is_credential_name(name: str) -> bool:
    """Return whether a path, given from the folder that is copied, is a well-known place for a secret."""
    return bool(_BY_NAME.match(name.rpartition("/")[2]) or _BY_PATH.match(f"/{name}"))


def is_private_key(path: Path) -> bool:
    """Return whether a file holds a private key, whatever its name. A certificate alone is no secret."""
    with path.open("rb") as stream:
        start = stream.read(_SEARCHED_BYTES)
    if path.suffix in _BUNDLES:
        return bool(_PRIVATE_KEY_LINE.search(start))
    return bool(_PRIVATE_KEY.match(start))


def is_recipe_with_secret(path: Path) -> bool:
    """Return whether a file is a requirements file, a Dockerfile or the like, and holds a secret."""
    in_their_folder = path.parent.name == "requirements" and path.suffix in (".txt", ".in")
    if not (in_their_folder or _RECIPE.match(path.name)):
        return False
    return shows_secret(path.read_text(encoding="utf-8", errors="replace"))
