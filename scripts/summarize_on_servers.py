from inferlab.client.identity import Identity
from inferlab.records.job import job_of
from inferlab.records.stamp import read_stamp
from inferlab.studies.speculative.analyze_servers import speedups
from inferlab.studies.speculative.server_doubts import doubts
from inferlab.studies.speculative.tables import SERVER_DOUBTS, SERVER_SPEEDUPS

with job_of(globals()) as job:
    requests, loads, temperature = job.read("requests"), job.read("loads"), job.spec["temperature"]
    servers = (read_stamp(job.input.requests) or {})["measured_on"]  # one, where both show the same
    plain, ours = (Identity(servers[index]["identity"]) for index in (0, -1))
    found = doubts(ours, plain, requests, loads, temperature)
    job.write("doubts", SERVER_DOUBTS, [found])
    job.write("speedups", SERVER_SPEEDUPS, speedups(requests, loads, found, temperature))
