"""The words of paths, by what they say that an operation does."""

import re

from pytest_apifuzz.lexicon import PEOPLE, vocabulary

# Stemmed, so that each stands for all its forms

MAKING = vocabulary("create new add")
CREATING = MAKING | vocabulary("register upload import duplicate copy clone")
ASKING = vocabulary("search filter query count find list paginate lookup validate check preview history get")
DELETING = vocabulary("delete remove destroy")
DESTROYING = DELETING | vocabulary(
    "purge erase empty expunge clear reset wipe truncate drop flush prune shutdown restart"
)
# A word from an app's code may be run together with the next, as in `flushdb`.
SAYS_DESTROY = re.compile(
    "delet|remov|destr|purg|eras|expung|clear(?!anc)|reset|wipe|truncat|drop|flush|prun|nuke|kill|revok|overwrit"
    "|restore|rollback|re?init|rebuild|migrat|cleanup|empty|replace"
)
SAYS_HALT = re.compile("maintenance|shutdown|restart|reboot|halt|pause|freeze|lockdown|readonly")
LIMITING_TRAFFIC = {"ratelimit", "ratelimits", "ratelimiting", "throttle", "throttles", "throttling", "firewall"}
CHANGING = vocabulary("update edit modify patch change set save rename")
ACTING_ON_JOBS = DESTROYING | vocabulary("cancel abort stop retry")
NO_NOUNS = CREATING | ASKING | vocabulary("by all bulk")
SHOWING = vocabulary("info show detail view read fetch describe retrieve")
DERIVED_VIEWS = vocabulary("history preview count check validate search filter list")
"""What these show is not the resource, and may outlive it."""
SWITCHING = vocabulary("enable disable toggle start stop pause resume activate deactivate on off lock unlock")
HOLDERS_OF_ACCESS = vocabulary("user account client")
ACCOUNTS = PEOPLE | HOLDERS_OF_ACCESS | vocabulary("token session credential key admin role permission grant")
ACCOUNTS |= vocabulary("staff employee administrator operator application apikey")
ACCESS_BENEATH = vocabulary("member key token apikey")
FOR_OUTSIDERS = vocabulary("join apply application report follow subscribe accept knock")
"""What one does to a resource that one cannot see into."""
WIPING = vocabulary("reset purge deletion removal wipe")
TENANTS = vocabulary("tenant realm organization organisation org workspace")

# As they are written: `/user` is the caller, `/users` is everybody, and `/deleted` is a list

CALLER = {"me", "my", "mine", "self", "myself", "whoami", "viewer"}
CALLER_UNLESS_KEYED = {"user", "account", "profile", "session", "identity", "customer", "member", "membership"}
LOGGING_IN = {"login", "logon", "signin", "signup"}
LOGGING_IN_BY_PASSWORD = {"session", "sessions", "token", "auth", "authenticate", "register", "registration"}
SIGNING_UP = {"signup", "register", "registration", "user", "users", "account", "accounts"}
OWN_SECRETS = {"password", "passwd", "passphrase", "mfa", "fa", "otp", "totp"}
SAYS_REDEEM = re.compile("reset|recover|confirm|verif|activat|accept")
LOGGING_OUT = {"logout", "logoff", "signout", "signoff", "impersonate", "impersonation", "sudo"}
ACCESS = {"password", "passwd", "passphrase", "credential", "credentials", "mfa", "fa", "otp", "totp", "apikey"}
ACCESS |= {"revoke", "deactivate", "unregister", "deregister"}
ACCESS_IF_ALTERED = {"token", "tokens", "key", "keys", "secret", "email", "username", "login", "sessions", "auth"}
INVALIDATING = {"rotate", "regenerate", "renew", "roll", "invalidate", "expire", "disable", "lock", "end", "terminate"}
INVALIDATING |= {"blacklist", "blocklist", "denylist"}
ENDING = INVALIDATING | {"close", "cancel", "suspend", "leave", "current"}
ENTERING = {"login", "signin", "signup", "register", "authenticate", "invite", "strength", "export", "render"}
PRODUCING = ENTERING | {"quote", "estimate", "calculate", "compute", "convert", "translate", "parse", "analyze"}
PRODUCING |= {"predict", "generate", "resize", "send", "submit", "place", "checkout", "import", "subscribe"}
"""Verbs that make something of their input. Such a write is watched, where an unknown verb is not even sent."""
DETACHING = {"disconnect", "unlink", "uninstall", "detach", "discard"}
EVERYTHING = {"all", "every", "everything"}
UNCOUNTED = {"settings", "preferences", "prefs", "options", "details", "credentials", "defaults", "sms", "alias"}
DELETE_VERBS = {"delete", "remove", "destroy", "purge", "erase", "wipe"}
VALIDATING = {"check", "validate"}
BATCH = {"bulk", "batch"}
