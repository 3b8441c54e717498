"""What counts as a secret, and how it is taken out of a URL or a message."""

import json

import pytest

from envlock.model.secrets import holds_secret, may_be_secret, redact, without_credentials

HF_TOKEN = "hf_" + "aB3" * 12


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN",
        "HF_AUTH",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ACCESS_KEY_ID",
        "WANDB_API_KEY",
        "PGPASSWORD",
        "DB_PASS",
        "MYSQL_PWD",
        "GITHUB_PAT",
        "SENTRY_DSN",
        "apiKey",
        "com.example.token",
        "AZURE_STORAGE_CONNECTION_STRING",
        "SLACK_WEBHOOK_URL",
    ],
)
def test_a_secret_is_known_by_its_name(name):
    assert may_be_secret(name, "q8Zr2mWx")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "32768"),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("HF_TOKEN", ""),
        ("HF_TOKEN_PATH", "token.txt"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/run/secrets/gcp.json"),
        ("PAD_TOKEN", "<pad>"),
        ("org.opencontainers.image.authors", "ml@example.com"),
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring"),
        ("CMAKE_ARGS", "-DGGML_CUDA=on -DKEY=1"),
        ("HF_ENDPOINT", "https://mirror.example.com/hub"),
    ],
)
def test_ordinary_settings_are_no_secrets(name, value):
    assert not may_be_secret(name, value)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://me:q8Zr2mWx@db/x",
        "https://example.com/w.bin?t=q8Zr2mWx",
        f"login {HF_TOKEN}",
        "export WANDB_API_KEY='q8Zr2mWx' && run",
        "tool login --password q8Zr2mWx",
        "serve --api-key changeme",
        'CMD ["serve", "--api-key", "q8Zr2mWx"]',
        "LABEL com.example.token=q8Zr2mWx",
        'curl -H "Authorization: Bearer q8Zr2mWx" https://example.com',
    ],
)
def test_a_secret_is_known_inside_a_text(text):
    assert holds_secret(text)


@pytest.mark.parametrize(
    "text",
    [
        "git clone ssh://deploy@example.com/x.git",
        "curl https://example.com/w.bin?download=true",
        "tool login --token $HF_TOKEN",
        "https://me:${TOKEN}@example.com/simple",
        "tool --no-auth --verbose",
        "train --input_key question data.prompt_key=prompt",
        'CMD ["tool", "--no-auth", "--verbose"]',
        "apt-key adv --recv-key 3BF863CC",
        "python -c 'login(token=os.environ[name]); sorted(rows, key=len)'",
    ],
)
def test_a_text_without_a_secret_passes(text):
    assert not holds_secret(text)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("x @ https://u:p@ss@h/x.whl", "x @ https://h/x.whl"),
        ("https://h/x.whl?token=S#sha256=00", "https://h/x.whl#sha256=00"),
        (
            "https://h/x.whl?download=true&t=S ; os_name == 'a'",
            "https://h/x.whl?download=true ; os_name == 'a'",
        ),
        ("https://h/x.whl?S", "https://h/x.whl"),
        ("git+https://S@h/r@main", "git+https://h/r@main"),
        ("git+ssh://deploy@h/r@main", "git+ssh://deploy@h/r@main"),
    ],
)
def test_a_url_loses_its_credentials_and_nothing_else(written, kept):
    assert without_credentials(written) == kept


def test_a_message_shows_stars_for_secrets():
    message = f"cannot get https://u:p@h/x.whl?ref=main&code=a==&b: 401 for {HF_TOKEN}"
    assert redact(message) == "cannot get https://***@h/x.whl?ref=main&code=***&***: 401 for ***"


def test_an_ordinary_query_is_shown_and_json_stays_json():
    said = ['get "https://h/w?id=17&sig=q8Zr2mWx"', "-----BEGIN PRIVATE KEY-----\nMIIE\n"]
    assert json.loads(redact(json.dumps(said))) == ['get "https://h/w?id=17&sig=***"', "***"]
