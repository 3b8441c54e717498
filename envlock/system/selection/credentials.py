"""Recognising the files in which tools keep keys, passwords and tokens."""

import fnmatch
import re
from pathlib import Path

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
