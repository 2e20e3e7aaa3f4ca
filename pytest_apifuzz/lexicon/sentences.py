"""What descriptions and answers say in words."""

import re

from pytest_apifuzz.lexicon import KEYS, vocabulary

# In a document's descriptions

NO_HINT = KEYS | vocabulary("the of a an to for in is be or and this that with by as on it if new get list")
SAYS_FIXED = re.compile(r"ignor|immutable|read.?only|only|can.?not|can't|not be|creation", re.IGNORECASE)
SAYS_IGNORED = re.compile(r"\b(ignored|unused|not used)\b", re.IGNORECASE)
SAYS_NULL_CLEARS = re.compile(
    r"null\b.{0,40}\b(clear|remov|unset|delet|reset)|(clear|remov|unset)\w*\b.{0,40}null", re.I
)
SAYS_UNCHANGED = re.compile(r"unchanged|ignor|\bkeeps?\b|\bkept\b|no change|not (be )?(changed|updated)", re.IGNORECASE)
SAYS_RECOMPUTED = re.compile(
    r"reset|back to|revert|recalcul|recomput|regenerat|derived|computed|automatic|replaces", re.I
)
SAYS_GUARDS_VERSION = re.compile(r"optimistic|concurren|\block|stale|must (match|equal)|current version|conflict", re.I)
SAYS_IT_WAITS = re.compile(
    r"long[ _-]?poll|hanging get|blocking (call|query|request|read|operation|endpoint)|server[ -]sent|web ?socket"
    r"|(?<!not )(?<!n't )(?<!never )(?<!without )\b(a?wait|block|hang|sleep|paus)(e?s|e|ing)?\b"
    r"([^.]{0,60}\b(until|till|indefinitely|forever|before (it )?(return|respond|answer))"
    r"| (for|up to|at most|on|\d+)\b)"
    r"|\b(how long|time|seconds|duration)\b[^.]{0,40}\b(wait|block|hold)\b"
    r"|\b(holds?|held|keeps?|kept|stays?|remains?)\b[^.]{0,40}\bopen\b"
    r"|\b(holds?|held|parks?|defer(s|red)?)\b[^.]{0,20}\b(request|connection|response|answer|until)\b"
    r"|\b(not|only) (return|respond|answer)s?\b[^.]{0,30}\b(until|once|after)\b"
    r"|\b(returns?|responds?|answers?) (only )?(once|as soon as|after)\b|delayed (response|answer)"
    r"|\bstreams? (of|the|all|new|live|events|logs|changes|updates)\b|\bas they (happen|arrive|occur)",
    re.IGNORECASE,
)
SAYS_ZERO_IS_ENDLESS = re.compile(r"\b(0|zero)\b[^.]{0,40}(indefinite|forever|infinite|no (time|limit))", re.IGNORECASE)
QUOTED_WORD = re.compile(r"""(?<!\w)['"`\u201c\u2018]([\w.:+-]{1,60})['"`\u201d\u2019](?!\w)""")

# In refusals

PLACE_KEYS = (
    *("loc", "field", "instancePath", "dataPath", "pointer", "propertyPath", "property", "param", "parameter"),
    *("attr", "path", "name", "key"),
)
ENVELOPE_KEYS = ("error", "errors", "message", "detail", "details", "title", "type", "code", "status", "description")
OF_ENVELOPES = vocabulary("error err exception fault message msg detail reason description text code summary")
"""A name of these words alone, such as `errorMessage`, is no field of the request."""
ECHO_KEYS = ("input", "request_body", "rejectedValue", "url", "info", "instance", "trace", "timestamp", "path")
NO_KIND = KEYS | vocabulary("the a an with for of by to no not get find found unable could invalid unknown given")
NAMES_REQUIRED = re.compile(r"""['"`](\w+)['"`] is (?:a )?required|(?:required|missing) \w+:? ['"`](\w+)['"`]""", re.I)
SPELT_PLACE = re.compile(r"\b[A-Za-z_]\w*(?:\[\d+\]|\.\w+)+")
SAYS_TAKEN = re.compile("already|duplicate|unique|taken|conflict|in use")
_NUMBER = r"\D{0,25}?(-?\d+(?:\.\d+)?)"
LOWER_BOUND = re.compile(
    rf"(at least|minimum|min\b|min_?size|or equal to|>=|between|greater than|more than|longer than|above|>){_NUMBER}"
)
UPPER_BOUND = re.compile(
    rf"(at most|maximum|max\b|max_?size|no more than|exceed|<=|less than|shorter than|below|<){_NUMBER}"
)
NAMES_CHOICES = re.compile(
    r"(?:one of|should be|must be|allowed|permitted|supported|expected|valid \w+|choices)\b(.*)", re.I
)
STATES_RULE = re.compile(
    r"one of|allowed|supported|choices|valid values|at (lea|mo)st|exceed|m(ax|in)imum| than ", re.I
)
NAMES_PATTERN = re.compile(r"(?:pattern|regex\w*|match)\W+?(\^\S*\$|(?<=['\"/])\S+(?=['\"/]))", re.I)
NAMES_FORMAT = re.compile(
    r"\b(e-?mail|url|uri|uuid|date-?time|date|time ?zone|base64|colou?r|phone|password|cron|duration|timestamp)\b"
)
NAMES_TYPE = re.compile(r"(?:must be|should be|expected|valid)(?: of type| an?)? (dict|object|list|array|int|num|bool)")
SAYS_MISSING = re.compile(r"required|missing|blank|empty|null|none|provide|specif|at least one|must have|need|not set")
SAYS_UNWANTED = re.compile(
    r"extra|unknown (field|prop|param|key)|not (allowed|permitted)|unexpected|unrecogni|read.only"
    r"|oneof|mutually exclusive|only one of|not both"
)
SAYS_BAD_ADDRESS = re.compile(
    r"\b(tld|top.level|suffix)|valid\W+(\w+ )?(ur[li]|host|domain)|(ur[li]|host|domain)\b.{0,40}(valid|match)"
)
SAYS_UNREACHABLE = re.compile("fetch|resolv|reach|connect|download|look ?up|dns|no such host|not known|retriev")
SAYS_SWITCHED_OFF = re.compile(
    r"not (been |yet )?(enabled|implemented|activated|licensed|configured)|(is|are|been|feature) (currently )?disabled"
    r"|unimplemented|(switched|turned) off|(enterprise|premium|paid)[ -](only|edition|feature|plan|licen)"
    r"|(licen[cs]e|plan|edition) does not (allow|include|support)|not available (on|in) (your|this) (plan|edition)",
    re.IGNORECASE,
)

# In other answers

MASKED = re.compile(r"\*{3}|•{3}|^\W?(redacted|hidden)\W?$", re.IGNORECASE)
JOB_RUNNING = {"accepted", "creating", "inprogress", "notstarted", "processing", "provisioning", "queued", "running"}
JOB_RUNNING |= {"enqueued", "waiting", "started"}
JOB_FAILED = {"failed", "canceled", "cancelled"}
