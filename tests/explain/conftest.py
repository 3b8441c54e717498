from tests.support.upgrades import releases_index as releases_index
