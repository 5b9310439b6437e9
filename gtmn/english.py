"""The English word lists."""

# Never counted as copied (section 6.2).
STOP_WORDS = frozenset(
    """a about above after again against all am an and any are aren't as at be because been before being
    below between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down
    during each few for from further had hadn't has hasn't have haven't having he he'd he'll he's her here
    here's hers herself him himself his how how's i i'd i'll i'm i've if in into is isn't it it's its itself
    just let's me more most my myself no nor not now of off on once only or other our ours ourselves out over
    own same she she'd she'll she's should shouldn't so some such than that that's the their theirs them
    themselves then there there's these they they'd they'll they're they've this those through to too under
    until up very was wasn't we we'd we'll we're we've were weren't what what's when where where's which while
    who who's whom why will with won't would wouldn't you you'd you'll you're you've your yours yourself
    yourselves""".split()
)

# A sentence that ends in one of these was cut short.
DANGLING = frozenset(
    """a an the and but or because if than as my your our their its very i i'm i've i'd i'll you're you've
    you'll we're they're it's that's he's she's there's what's whose which of , ; : ( - / & $ #""".split()
)

# Chat spellings, as transcribers of speech write them.
CHAT_SPELLINGS = {
    "u": "you", "r": "are", "ur": "your", "ya": "yeah", "yea": "yeah", "yah": "yeah", "yup": "yep",
    "ok": "okay", "k": "okay", "kk": "okay", "thx": "thanks", "wat": "what", "hey": "hi", "hiya": "hi",
    "goodbye": "bye", "cya": "bye", "nah": "no", "cool": "neat", "awesome": "wonderful",
}  # fmt: skip

# Laughter is no part of the words in a transcript.
LAUGHTER = r"(?:a?(?:ha){2,}h?|(?:he){2,}|l+o+l+|lmf?ao|rofl)"
