"""Where an image built by envlock says what it is."""

LOCK_ID = "envlock.lock.id"
# A JSON object with a hash for each path of the team's own that went into the image.
FILES = "envlock.files"
NAME = "envlock.name"
TORCH = "envlock.torch"
PYTHON = "envlock.python"
DRIVER_FLOOR = "envlock.driver.floor"
ARCH_LIST = "envlock.arch.list"
BASE_NAME = "org.opencontainers.image.base.name"
BASE_DIGEST = "org.opencontainers.image.base.digest"

MANIFEST_PATH = "/opt/envlock/lock.json"
VENV = "/opt/venv"
