"""Where an image built by envlock says what it is."""

LOCK_ID = "envlock.lock.id"
# A JSON object with a hash for each path of the team's own that went into the image.
FILES = "envlock.files"
# "kept" or "removed": what became of the base's compat driver.
COMPAT = "envlock.compat"
NAME = "envlock.name"
TORCH = "envlock.torch"
PYTHON = "envlock.python"
DRIVER_FLOOR = "envlock.driver.floor"
ARCH_LIST = "envlock.arch.list"
BASE_NAME = "org.opencontainers.image.base.name"
BASE_DIGEST = "org.opencontainers.image.base.digest"
# On an assembled image: how its blobs were written.
LAYER_FORMAT = "envlock.layers"
# On an image that only serves builds. Removing one loses nothing.
WORK = "envlock.work"

MANIFEST_PATH = "/opt/envlock/lock.json"
VENV = "/opt/venv"
