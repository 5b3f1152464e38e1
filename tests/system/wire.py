"""Speaks the daemon's protocols directly, as any user, with messages as dictionaries."""

import os
import re
import socket
import struct

import harness

FIELD = re.compile(r"(repeated )?(\w+) (\w+) = (\d+);")


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def take_varint(data, at):
    number = shift = 0
    while data[at] & 128:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


class Schema:
    """What a .proto file says. Enumerators are numbers, and strings come back as bytes."""

    def __init__(self, name):
        text = re.sub(r"//.*", "", (harness.SOURCE / "proto" / name).read_text())
        self.messages = {
            name: {field: (int(number), kind, bool(repeated))
                   for repeated, kind, field, number in FIELD.findall(body)}
            for name, body in re.findall(r"^message (\w+) \{(|.*?^)\}", text, re.M | re.S)}
        self.numbers = {name: int(number)
                        for name, number in re.findall(r"^ +([A-Z0-9_]+) = (\d+);", text, re.M)}

    def pack(self, name, message):
        data = []
        for field, values in message.items():
            number, kind, repeated = self.messages[name][field]
            data += [self._pack_field(number << 3, kind, value)
                     for value in (values if repeated else [values])]
        return b"".join(data)

    def _pack_field(self, tag, kind, value):
        if kind == "fixed64":
            return varint(tag | 1) + struct.pack("<Q", value)
        if isinstance(value, int):
            return varint(tag) + varint(value << 1 ^ value >> 63 if kind == "sint64" else value)
        body = self.pack(kind, value) if kind in self.messages else os.fsencode(value)
        return varint(tag | 2) + varint(len(body)) + body

    def unpack(self, name, data):
        """Packed arrays of varints are left as bytes."""
        fields = {number: (field, kind, repeated)
                  for field, (number, kind, repeated) in self.messages[name].items()}
        message, at = {}, 0
        while at < len(data):
            tag, at = take_varint(data, at)
            field, kind, repeated = fields[tag >> 3]
            value, at = (8, at) if tag & 7 == 1 else take_varint(data, at)
            if tag & 7:
                value, at = data[at:at + value], at + value
            values = [value]
            if kind in self.messages:
                values = [self.unpack(kind, value)]
            elif kind == "fixed64":
                values = [number for number, in struct.iter_unpack("<Q", value)]
            message[field] = message.get(field, []) + values if repeated else values[0]
        return message

    def frame(self, message):
        body = self.pack("Request", message)
        return b"TLY1" + struct.pack("<I", len(body)) + body


CONTROL = Schema("control.proto")
ATTACH = Schema("attach.proto")


def sites(*names):
    """The description of a program whose events have no fields."""
    return b"".join(b"\15" + name.encode() + b"\0\0" for name in names)


def counting(name, event, key, session="s"):
    """A trigger that counts in the user channel "c"."""
    return {"name": name, "condition": {"rule": {"name": event}},
            "actions": [{"session": session, "channel": "c", "key_template": key,
                         "channel_type": CONTROL.numbers["CHANNEL_TYPE_USER"]}]}


def connect(path, user=None):
    """A socket whose credentials, which the kernel takes at connect(), are @user's."""
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(harness.PATIENCE)
    groups = os.getgroups()
    try:
        if user is not None:
            os.setgroups([])
            os.setegid(user)
            os.seteuid(user)
        peer.connect(str(path))
    except OSError:
        peer.close()
        raise
    finally:
        if user is not None:
            os.seteuid(os.getuid())
            os.setegid(os.getgid())
            os.setgroups(groups)
    return peer


class Peer:
    """One connection to a test's daemon, which is closed when the test ends."""

    def __init__(self, test, user=None, schema=CONTROL):
        name = "control.sock" if schema is CONTROL else "attach.sock"
        self.socket = test.enterContext(connect(test.rundir / name, user))
        self.schema = schema

    def _read(self, size):
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise ConnectionResetError("the daemon hung up")
            data += part
        return data

    def send(self, **request):
        self.socket.sendall(self.schema.frame(request))

    def receive(self):
        """The descriptors that come with it are dropped."""
        [length] = struct.unpack("<4xI", self._read(8))
        return self.schema.unpack("Reply", self._read(length))

    def call(self, **request):
        self.send(**request)
        return self.receive()

    def must(self, **request):
        reply = self.call(**request)
        if "status" in reply or "error" in reply:
            raise AssertionError(f"{list(request)} was refused: {reply}")
        return reply


def attach_request(description=sites("app:ping"), **fields):
    return {"protocol_version": 1, "token": 1, "word_size": 64, "sites": description} | fields


def attach(test, user=None, **fields):
    """The reply to an attach by this process."""
    peer = Peer(test, user, ATTACH)
    with peer.socket:
        return peer.call(**attach_request(**fields))
