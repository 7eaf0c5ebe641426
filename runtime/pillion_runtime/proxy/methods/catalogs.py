"""Gets the servers' current lists. A slow server is waited for only briefly."""

import asyncio
import time
from collections.abc import Mapping

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.policy.terms import Terms
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.catalog import Catalog
from pillion_runtime.proxy.servers.lists import MISS_SECONDS, Lists, Refresh
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

# How long a list waits for a server, counted from when that server was asked. Some clients give
# up after 5 s. The wait is shorter when there is an older list to give, or little hope.
ONLY_WAIT_SECONDS = 4.5
FIRST_WAIT_SECONDS = 2.5
STALE_WAIT_SECONDS = 1.0
FAILING_WAIT_SECONDS = 0.5

_Asked = dict[Account, Lists]


def accounts_for(registry: ServerRegistry, call: Call, kind: Kind) -> list[Account]:
    return [
        server.account_for(call)
        for server in registry.in_scope(call.caller)
        if kind is listing.TOOLS or server.offers_all(call.overrides)
    ]


async def current(
    accounts: list[Account], call: Call, kind: Kind, max_age: float | None = None
) -> list[tuple[Account, Catalog]]:
    """Each account's list, refreshed if it is stale and the server is quick enough."""
    if max_age is None and (fresh := _if_all_fresh(accounts, call, kind)):
        return fresh
    asked: _Asked = {}
    # A server's first answer can show that the caller needs another session with it.
    for _ in range(2):
        chosen = {account: account.lister(call, kind).lists for account in accounts}
        if chosen == asked:
            break
        asked = chosen
        await _ask(asked, kind, max_age)
        if not any(kind in lists.kept for lists in asked.values()):
            await _wait_for_any(asked, kind)
    found = [(account, _best_at_hand(account, call, kind)) for account in accounts]
    return [(account, catalog) for account, catalog in found if catalog and not account.is_closed]


async def await_first_answers(accounts: list[Account]) -> None:
    """Gives servers that have never answered a moment to say what they offer."""
    unknown = {a: a.primary.lists for a in accounts if a.primary.last_connection is None}
    await _ask(unknown, listing.TOOLS, None)
    if not any(account.primary.last_connection for account in accounts):
        await _wait_for_any(unknown, listing.TOOLS)


async def owner(registry: ServerRegistry, call: Call, kind: Kind, name: str) -> Server | None:
    """The server to ask for a tool or a prompt. The prefix nearly always settles it."""
    known = registry.servers
    servers = [known[owner] for owner in registry.owners(call.caller, name) if owner in known]
    if len(servers) < 2:
        return servers[0] if servers else None
    accounts = {server.account_for(call): server for server in servers}
    for ask_again in (False, True):
        if ask_again:
            await current(list(accounts), call, kind, MISS_SECONDS)
        for account, server in accounts.items():
            kept = account.lister(call, kind).lists.kept.get(kind)
            if kept and name in kept.catalog.own_names:
                return server
    return servers[-1]


def definition(
    name: str, tool: Tool, terms: Terms, grant: Grant, caller: Caller
) -> Mapping[str, object]:
    """A tool as the caller is shown it, in a list and by a search alike."""
    shown = terms.shown(tool.shown(to_modern=caller.is_modern))
    if grant.server.max_characters and "outputSchema" in shown:
        # No part of a cut result could fit it, and clients would reject the result.
        shown = {key: value for key, value in shown.items() if key != "outputSchema"}
    return shown if name == tool.name else {**shown, "name": name}


def _if_all_fresh(accounts: list[Account], call: Call, kind: Kind) -> list[tuple[Account, Catalog]]:
    """The usual case in one pass, since every search goes through every server."""
    found, now = [], time.monotonic()
    for account in accounts:
        kept = account.lister(call, kind).lists.kept.get(kind)
        if kept is None or now >= kept.expires or account.is_closed:
            return []
        found.append((account, kept.catalog))
    return found


def _best_at_hand(account: Account, call: Call, kind: Kind) -> Catalog | None:
    """If the list is stale or missing, the caller gets a change notice when it arrives."""
    lists = account.lister(call, kind).lists
    kept = lists.kept.get(kind)
    if kept is None:
        lists.missed.add(kind)
    elif kept.is_stale:
        kept.announced = False
    kept = kept or account.primary.lists.kept.get(kind)
    return kept.catalog if kept else None


async def _ask(asked: _Asked, kind: Kind, max_age: float | None) -> None:
    refreshes = {account: _start(account, lists, kind, max_age) for account, lists in asked.items()}
    for account, refresh in refreshes.items():
        if refresh and not refresh.task.done():
            left = refresh.started + _patience(account, asked[account], kind) - time.monotonic()
            if left > 0:
                await asyncio.wait([refresh.task], timeout=left)


def _start(account: Account, lists: Lists, kind: Kind, max_age: float | None) -> Refresh | None:
    kept = lists.kept.get(kind)
    if kept and not kept.is_stale and (max_age is None or kept.age < max_age):
        return None
    if kind in lists.refreshes or account.health.admits_listing(time.monotonic()):
        return lists.refresh(kind)
    return None


def _patience(account: Account, lists: Lists, kind: Kind) -> float:
    if account.health.is_failing:
        return FAILING_WAIT_SECONDS
    kept = lists.kept.get(kind)
    is_usable = kept and not (kept.announced or kept.catalog.is_stand_in)
    return STALE_WAIT_SECONDS if is_usable else FIRST_WAIT_SECONDS


async def _wait_for_any(asked: _Asked, kind: Kind) -> None:
    """With nothing to list yet, a longer wait delays nothing."""
    hopeful = (lists for account, lists in asked.items() if not account.health.error)
    if running := [lists.refreshes[kind] for lists in hopeful if kind in lists.refreshes]:
        left = max(refresh.started for refresh in running) + ONLY_WAIT_SECONDS - time.monotonic()
        tasks = [refresh.task for refresh in running]
        await asyncio.wait(tasks, timeout=max(left, 0), return_when=asyncio.FIRST_COMPLETED)
