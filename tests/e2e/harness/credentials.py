"""Both sides of TLS and passwords."""

import base64
import ssl

import bcrypt


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def users(cost=4, **passwords):
    return {user: bcrypt.hashpw(text.encode(), bcrypt.gensalt(cost)).decode() for user, text in passwords.items()}


def trusting(certificate, own=None):
    context = ssl.create_default_context(cafile=certificate)
    if own:
        context.load_cert_chain(own, own.with_suffix(".key"))
    return context
