"""Decide whether a name, a value or a URL may be a secret, and take secrets out of text."""

import re

HIDDEN = "***"

# A name is judged word by word, so that TOKENIZERS_PARALLELISM and MAX_TOKENS are no secrets.
_SECRET_WORD = re.compile(
    r"\w*(?:token|secret|password|passwd|passphrase|apikey|accesskey|secretkey|privatekey)\d*"
    r"|secrets|credentials?|creds|auth|authorization|bearer|cookie|jwt|pat|pass|pw|dsn|webhook|sas"
    r"|signature|sig"
)
_SECRET_ENDING = re.compile(r".*_(?:key|key_id|pwd|connection_string)|key")
# These say where a secret is kept or how it is used, as HF_TOKEN_PATH and SSH_AUTH_SOCK do.
_ABOUT_A_SECRET = re.compile(
    r".*_(?:path|file|dir|sock|name|type|mode|method|limit|length|size|count|budget|timeout|ttl|expiry)"
    r"|(?:.*_)?(?:(?:pad|eos|bos|unk|sep|cls|mask)_token(?:_id)?|(?:public|cache|gpg|recv|sort|primary)_key)"
)
# Training scripts name a column of their data so: --input_key question.
_COLUMN = re.compile(r"(?i:[\w.-]*[_.-]key)=[a-z_]{1,20}")
_KEY_TO_A_SERVICE = re.compile(r"(?i)api|access|secret|private|auth|licen[cs]e|token|pass")
# An empty value, a switch, a small number, a path, or the name of another variable.
_HARMLESS_VALUE = re.compile(
    r"(?i)|true|false|yes|no|on|off|none|\d{1,3}|\*+|\$\{?\w+\}?|\$\(.*|(?:/[a-z_.][a-z0-9_.-]*)+/?"
)

# Tokens that tell their issuer by their first characters, and private keys.
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|xox[abeprs]-[\w-]{20,}|sk-(?:proj-|ant-)[\w-]{30,}|sk-[A-Za-z0-9]{32,}"
    r"|pypi-AgE[\w-]{30,}|nvapi-[\w-]{30,}|AIza[\w-]{35}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=\s-]|\\n)*"
)

# A login ends at the last @ before the path. The user of an ssh URL is no secret, and git needs it.
_LOGIN = re.compile(r"(?<=://)(?!(?<=ssh://)[\w.-]+@|git@)[^/\s\"]+@")
_URL_WITH_QUERY = re.compile(r"(?P<start>://[^\s\"'?#]*)\?(?P<query>[^\s\"'\\#;<>`]*[^\s\"'\\#;<>`.,:)])")
# A server may take its token under any name, so only fields that are known to select a file are kept.
_PUBLIC_FIELDS = frozenset(
    ("alt", "at", "dl", "download", "format", "inline", "job", "raw", "ref", "ref_type", "rev", "version")
)

# NAME=value, an option with its value in a line or a list, and "Authorization: Bearer value".
_ASSIGNMENT = re.compile(
    r"(?<![\w./?&-])(?:(?P<variable>[A-Za-z_][\w.-]*)=|--(?P<flag>[A-Za-z][\w-]*)(?:=| +(?!-)|\", *(?! ?\"-))"
    r"|(?<=[\"'])(?P<header>[A-Za-z][\w-]*): *(?:(?:Bearer|Basic|[Tt]oken) +)?)"
    r"(?=[\"']?(?P<value>[^\s\"';&|]*))"
)
# In a script these are more often a sort key or a file, and a value with brackets is code.
_EVERYDAY_NAMES = ("key", "sig", "signature", "pass")
_CODE = re.compile(r"[(\[{]")
_PACKAGE_FILE = (".whl", ".gz", ".tgz", ".bz2", ".xz", ".zip")


def may_be_secret(name: str, value: str) -> bool:
    """Return whether a variable, build argument or label may be a secret, by its name or by its value."""
    return is_named_secret(name, value) or holds_secret(value)


def is_named_secret(name: str, value: str) -> bool:
    """Return whether the name is a secret's, and the value is more than a switch or a path."""
    if _COLUMN.fullmatch(f"{name}={value}") and not _KEY_TO_A_SERVICE.search(name):
        return False
    return is_secret_name(name) and not _HARMLESS_VALUE.fullmatch(value)


def is_withheld(name: str, value: str) -> bool:
    """Return whether a variable of build.env reaches the build as a secret, and not in the Dockerfile.

    That is so for a secret, and for a ${NAME} that stands in the place of one.
    """
    return may_be_secret(name, re.sub(r"\$\{\w+\}", "a-secret", value))


def is_secret_name(name: str) -> bool:
    """Return whether a name is of the kind that secrets have, such as HF_AUTH or AWS_SECRET_ACCESS_KEY."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    joined = "_".join(words)
    if _ABOUT_A_SECRET.fullmatch(joined):
        return False
    return bool(_SECRET_ENDING.fullmatch(joined)) or any(map(_SECRET_WORD.fullmatch, words))


def holds_secret(text: str) -> bool:
    """Return whether a URL, a value or a command line has something in it that may be a secret."""
    return bool(secrets_in(text))


def shows_secret(text: str) -> bool:
    """Return whether a text holds a secret, counting a field of a URL's query only if it is named like one.

    This is the test for refusing something, since `?id=` and its like are everyday parts of a download.
    """

    def keep_secret_fields(url: re.Match[str]) -> str:
        return f"{url['start']}?{'&'.join(filter(_is_secret_field, url['query'].split('&')))}"

    return holds_secret(_URL_WITH_QUERY.sub(keep_secret_fields, text))


def secrets_in(text: str) -> list[str]:
    """Return the parts of a text that may be secrets, as they are written."""
    found = [login.removesuffix("@") for login in _LOGIN.findall(text)]
    found += _KNOWN_TOKEN.findall(text)

    for url in _URL_WITH_QUERY.finditer(text):
        private = [field for field in url["query"].split("&") if not _is_public(field)]
        found += [field.partition("=")[2] or field for field in private]

    for match in _ASSIGNMENT.finditer(text):
        name = match["variable"] or match["flag"] or match["header"]
        is_code = name in _EVERYDAY_NAMES or _CODE.search(match["value"])
        if is_named_secret(name, match["value"]) and not is_code:
            found.append(match["value"])

    return [secret for secret in dict.fromkeys(found) if not _is_reference(secret)]


def without_credentials(text: str) -> str:
    """Return the text with each URL's login removed, and each field of its query that may be a secret."""

    def keep_public_fields(url: re.Match[str]) -> str:
        query = "&".join(filter(_is_public, url["query"].split("&")))
        return f"{url['start']}?{query}".removesuffix("?")

    return _URL_WITH_QUERY.sub(keep_public_fields, _LOGIN.sub("", text))


def redact(text: str) -> str:
    """Return the text as it may be shown: with *** for logins, private queries and well-known tokens."""

    def hide_private_fields(url: re.Match[str]) -> str:
        is_package = url["start"].endswith(_PACKAGE_FILE)
        fields = url["query"].split("&")
        for number, field in enumerate(fields):
            if _is_secret_field(field) or (is_package and not _is_public(field)):
                name, equals, _ = field.partition("=")
                fields[number] = f"{name}={HIDDEN}" if equals else HIDDEN
        return f"{url['start']}?{'&'.join(fields)}"

    text = _LOGIN.sub(f"{HIDDEN}@", text)
    text = _URL_WITH_QUERY.sub(hide_private_fields, text)
    return _KNOWN_TOKEN.sub(HIDDEN, text)


def _is_public(field: str) -> bool:
    return field.partition("=")[0] in _PUBLIC_FIELDS


def _is_secret_field(field: str) -> bool:
    return is_secret_name(field.partition("=")[0])


def _is_reference(text: str) -> bool:
    """Return whether the text only stands for a secret, as $TOKEN, user:${TOKEN} and *** do."""
    return bool(re.fullmatch(r"(?:[^:]*:)?(?:\$\{?\w+\}?|\*+)|", text))
