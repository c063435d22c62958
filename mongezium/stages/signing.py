"""`$signJwt`: a signed JSON Web Token for each message."""

import base64
import json
import time
from functools import lru_cache
from typing import Any, Literal

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key
from pydantic import Field

from mongezium.errors.redaction import remember_property
from mongezium.registry.values import Count, Settings, Text
from mongezium.stages.base import Place
from mongezium.stages.calls.calling import Computing, given, text_of, unfit
from mongezium.stages.message import Document, Message, to_json, with_field

_Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey

_STANDARD = ("aud", "iss", "kid", "sub")
_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


class _Options(Settings):
    into: Text = Field(alias="as")
    private_key: str = Field(repr=False)
    algorithm: Literal[
        "auto", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"
    ] = "auto"
    ttl: Count = 5
    aud: Any = None
    iss: Any = None
    kid: Any = None
    sub: Any = None
    claims: Any = None


class SignJwt(Computing):
    batch_limit = 500

    def __init__(self, spec: Any, place: Place) -> None:
        options = self._options = _Options.model_validate(spec)
        remember_property("password", options.private_key)
        self._key, algorithms = _loaded(options.private_key)
        self._algorithm = algorithms[0] if options.algorithm == "auto" else options.algorithm
        if self._algorithm not in algorithms:
            raise ValueError(f"This key cannot sign with {self._algorithm}. Use {' or '.join(algorithms)}.")
        self.expressions = given(options, *_STANDARD, "claims")
        self._token = lru_cache(maxsize=256)(self._sign)

    def handle(self, message: Message, values: Document) -> list[Message]:
        claims = values.get("claims") if "claims" in self.expressions else {}
        if not isinstance(claims, dict):
            raise unfit("claims", "an object")
        claims |= {name: text_of(values, name) for name in _STANDARD if name in self.expressions}
        # Equal claims share a token for a tenth of its life.
        period = int(time.time()) // max(1, self._options.ttl // 10)
        token = self._token(to_json(claims), values.get("kid"), period)
        return [message.with_document(with_field(message.document(), self._options.into, token))]

    def _sign(self, claims: bytes, kid: str | None, period: int) -> str:
        now = int(time.time())
        payload = json.dumps(json.loads(claims) | {"iat": now, "exp": now + self._options.ttl}, separators=(",", ":"))
        return jwt.PyJWS().encode(payload.encode(), self._key, self._algorithm, {"kid": kid} if kid else None)


def _loaded(text: str) -> tuple[_Key, list[str]]:
    """The key, and the algorithms that it can sign with."""
    # An environment variable often holds a key on one line.
    data = text.replace("\\n", "\n").encode()
    try:
        key = (
            load_pem_private_key(data, None) if b"-----" in data else load_der_private_key(base64.b64decode(data), None)
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError('"privateKey" is not a private key. Give one in PEM, with no passphrase.') from None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return key, [f"{padding}{bits}" for padding in ("RS", "PS") for bits in (256, 384, 512)]
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return key, [_CURVES[key.curve.name]]
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key, ["EdDSA"]
    raise ValueError('"privateKey" cannot sign a token. Use RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519.')
