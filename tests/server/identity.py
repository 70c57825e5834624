"""A stand-in for a Keycloak realm, and a certificate for loopback."""

import base64
import datetime
import ipaddress
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

PASSWORD = "a dummy password"
ROLES = {"viewer": ["user"], "reader": ["user", "annotator"], "operator": ["admin"]}


def new_key():
    return rsa.generate_private_key(65537, 2048)


KEY = new_key()


def token(name, seconds=3600, key=KEY):
    claims = {"preferred_username": name, "exp": int(time.time()) + seconds}
    if name in ROLES:
        claims["realm_access"] = {"roles": [f"monailabel-{role}" for role in ROLES[name]]}
    return jwt.encode(claims, key, "RS256")


class _Realm(BaseHTTPRequestHandler):
    def do_GET(self):
        public = KEY.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        endpoint = f"http://127.0.0.1:{self.server.server_port}/token"
        self._reply(200, {"public_key": base64.b64encode(public).decode(), "token_endpoint": endpoint})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["username"] in ROLES and form["password"] == PASSWORD:
            self._reply(200, {"access_token": token(form["username"]), "token_type": "Bearer", "expires_in": 3600})
        else:
            self._reply(401, {"error": "invalid_grant"})

    def _reply(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def realm():
    """Yields the environment that switches a server's login on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Realm) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            uri = f"http://127.0.0.1:{server.server_port}/realms/test"
            yield {"MONAI_LABEL_AUTH_ENABLE": "true", "MONAI_LABEL_AUTH_REALM_URI": uri}
        finally:
            server.shutdown()


def write_certificate(folder):
    """The paths of a self-signed certificate for 127.0.0.1, and of its key."""
    key, now, day = new_key(), datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    (folder / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return folder / "cert.pem", folder / "key.pem"
