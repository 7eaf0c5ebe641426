"""What a probe means for a server that takes each user's or each pod's own token.

The controller has no such token, so a refusal is the right answer. It shows that the server is up.
What is left to judge is whether a user or a pod could get a token.
"""

from pillion_controller.oauth import verdict
from pillion_controller.oauth.discovery import Discovered
from pillion_controller.oauth.errors import DiscoveryFailed
from pillion_controller.oauth.login_api import login
from pillion_controller.oauth.subject import Subject
from pillion_controller.probing.finding import (
    PER_POD_CREDENTIALS,
    PER_USER_CREDENTIALS,
    TOOL_LISTING_FAILED,
    Finding,
)
from pillion_core.client.http.challenge import Challenge
from pillion_core.server_errors import ServerError
from pillion_kube.login import urls
from pillion_kube.pins import history
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.parts.authorization import AuthorizationStatus

_LISTING_TOKEN = "spec.pillion.oauth.listingTokenRef"


def unanswered(subject: Subject) -> Finding:
    """For a server that is down. Pods go on using the metadata that was last found."""
    return Finding(authorization=_last_known(subject))


def answered(
    subject: Subject,
    refusal: ServerError | None,
    hint: Challenge,
    metadata: Discovered | DiscoveryFailed,
) -> Finding:
    """For a server that listed its tools, or refused to."""
    failure = None
    if isinstance(metadata, Discovered):
        status = verdict.status_of(metadata, subject.target.secret_url)
        if subject.options.mode == "perUser" and (problem := login.obstacle(subject, metadata)):
            failure = Failure("LoginUnavailable", f"No user can log in: {problem}")
    else:
        status = _last_known(subject)
        if _needs_metadata(subject):
            status = status.model_copy(update={"state": "DiscoveryFailed"})
            message = f"The server answers, but OAuth discovery failed: {metadata}"
            failure = Failure("AuthorizationDiscoveryFailed", message)
    demands_dpop = hint.demands_dpop or (isinstance(metadata, Discovered) and metadata.demands_dpop)
    update = {"mode": subject.options.mode, "dpop_required": demands_dpop}
    return Finding(failure or _unlisted(subject, refusal), status.model_copy(update=update))


def _needs_metadata(subject: Subject) -> bool:
    options = subject.options
    if options.mode == "exchange":
        return options.exchange is not None and options.exchange.flow == "idJag"
    given = options.workload
    return not (given and (given.flow == "direct" or given.token_endpoint))


def _last_known(subject: Subject) -> AuthorizationStatus:
    """The status's metadata, unless it is about another address."""
    last = subject.server.status.authorization or AuthorizationStatus()
    if not (last.resource and urls.covers(last.resource, subject.address)):
        last = AuthorizationStatus(dpop_required=last.dpop_required)
    update = {"mode": subject.options.mode, "state": None, "expires_at": None}
    return last.model_copy(update=update)


def _unlisted(subject: Subject, refusal: ServerError | None) -> Failure | None:
    if refusal is None:
        return None
    if subject.target.bearer:
        message = f"The server refused the token in {_LISTING_TOKEN}: {refusal}"
        return Failure(TOOL_LISTING_FAILED, f"{message}. Calls go on, but Tools and pins go stale")
    server, is_workload = subject.server, subject.options.mode == "workload"
    message = (
        f"The server answers, and takes each {'pod' if is_workload else 'user'}'s own token. "
        f"Without {_LISTING_TOKEN}, the controller cannot list its tools"
    )
    if not server.spec.pillion.tools.pin:
        message += " and generates no Tools"
    elif history.was_pinned(server):
        message += ", so those that are new or have changed stay withheld"
    else:
        return Failure("ToolsNotPinned", f"{message} or pin them, so all of them are withheld")
    return Failure(PER_POD_CREDENTIALS if is_workload else PER_USER_CREDENTIALS, message)
