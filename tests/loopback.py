"""Refuses every address but loopback, so that no test can reach a real service."""

import socket

_LOOPBACK = {"127.0.0.1", "localhost", "::1"}


def _check(host):
    if host not in _LOOPBACK:
        raise OSError(f"Tests may reach only loopback, not {host}.")


def guard(patch=setattr):
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            _check(address[0])
        return connect(self, address)

    def guarded_resolve(host, *args, **kwargs):
        _check(host or "localhost")
        return resolve(host, *args, **kwargs)

    patch(socket.socket, "connect", guarded_connect)
    patch(socket, "getaddrinfo", guarded_resolve)
