from inferlab.calls.plan import plan as plan
from inferlab.calls.replay import replay as replay
