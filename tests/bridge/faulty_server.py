"""A stdio server with the faults that published ones do not show on demand.

Its arguments are words that switch habits on. It imports little, so that it starts quickly. If
JOURNAL names a file, each start and each message received is added to it.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time

HABITS = set(sys.argv[1:])
MODERN = "2026-07-28"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
INFO = {"name": "faulty", "version": "1"}
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "logging": {}}
state = {"count": 0, "hello": None, "asked": {}}
lock = threading.Lock()


def note(**entry):
    if "JOURNAL" in os.environ:
        with open(os.environ["JOURNAL"], "a") as journal:
            journal.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def write(text):
    with lock:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def send(**message):
    if "banners" in HABITS:
        write('Working...\n\n{"level": 30, "id": 2, "method": "GET"}\n[1, 2]\n')
        write("no line end" if "result" in message else "")
    write(json.dumps({"jsonrpc": "2.0", **message}) + ("\r\n" if "banners" in HABITS else "\n"))


def await_file(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def start_helper(detached):
    program = "import signal, time; signal.signal(15, signal.SIG_IGN); print(); time.sleep(600)"
    command = sys.executable, "-uSc", program
    helper = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=detached)
    helper.stdout.readline()
    return helper.pid


def count():
    state["count"] += 1
    return state["count"]


def ask(method):
    answered = state["asked"]["question"] = threading.Event()
    send(id="question", method=method, params={})
    answered.wait()
    return state["answer"]


def can_read_environment(pid):
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return bool(file.read())
    except PermissionError:
        return False


def crash(last_words=""):
    print(last_words, file=sys.stderr, flush=True)
    os._exit(7)


TOOLS = {
    "pid": os.getpid,
    "count": count,
    "hello": lambda: state["hello"],
    "environment": lambda: dict(os.environ),
    "can_read_environment": can_read_environment,
    "cwd": os.getcwd,
    "echo": lambda text: text,
    "large": lambda size: "x" * size,
    "wait": lambda path, padding="": await_file(path),
    "crash": crash,
    "ask": ask,
    "helper": start_helper,
    "notify": lambda method, params: send(method=method, params=params),
    "stderr": lambda text, times=1: os.write(2, text.encode() * times),
    "not_a_number": lambda: None,
    "close_stdout": lambda: (os.close(1), time.sleep(600)),
}


def call(identifier, params):
    name, token = params["name"], params.get("_meta", {}).get("progressToken")
    if token is not None:
        send(method="notifications/progress", params={"progressToken": token, "progress": 1})
    value = TOOLS[name](**params.get("arguments", {}))
    result = {"content": [{"type": "text", "text": json.dumps(value)}]}
    send(id=identifier, result=result | ({"n": float("nan")} if name == "not_a_number" else {}))


def initialize(identifier, params):
    version = params["protocolVersion"]
    if "modern" in HABITS:
        send(id=identifier, error={"code": -32022, "message": "No handshake here"})
    elif "refuses" in HABITS or ("only-2024" in HABITS and version != "2024-11-05"):
        send(id=identifier, error={"code": -32602, "message": "Unsupported protocol version"})
    else:
        state["hello"] = params
        hello = {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": INFO}
        send(id=identifier, result=hello)


def discover(identifier, _):
    if "exits-on-probe" in HABITS:
        os._exit(1)
    elif HABITS & {"modern", "both"}:
        send(id=identifier, result={"supportedVersions": [MODERN], "capabilities": CAPABILITIES})
    elif "ignores-probe" not in HABITS:
        send(id=identifier, error={"code": -32601, "message": "Method not found"})


def listen(identifier, params):
    tagged = {"_meta": {SUBSCRIPTION: identifier}}
    accepted = {"notifications": params["notifications"], **tagged}
    send(method="notifications/subscriptions/acknowledged", params=accepted)
    send(method="notifications/tools/list_changed", params=tagged)
    send(method="notifications/cancelled", params={"requestId": identifier})


def list_tools(identifier, _):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    send(id=identifier, result={"tools": tools})


METHODS = {
    "initialize": initialize,
    "server/discover": discover,
    "subscriptions/listen": listen,
    "tools/list": list_tools,
    "tools/call": lambda *both: threading.Thread(target=call, args=both, daemon=True).start(),
}


def main():
    note(method="start")
    if "stubborn" in HABITS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "alone" in HABITS:
        import fcntl

        try:
            fcntl.flock(os.open(os.environ["JOURNAL"], os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit("another instance holds the lock")
    if "GATE" in os.environ:
        await_file(os.environ["GATE"])
    for line in sys.stdin.buffer:
        message = json.loads(line)
        note(**message if len(line) < 10_000 else {"method": "large"})
        if "method" not in message:
            state["answer"] = message
            state["asked"].pop(message["id"]).set()
        elif "id" in message:
            handle = METHODS.get(message["method"], lambda id, _: send(id=id, result={}))
            handle(message["id"], message.get("params", {}))
    if "stubborn" in HABITS:
        time.sleep(600)


main()
