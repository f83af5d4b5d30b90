"""Uses redis-py as a service would, and prints every result. Arguments: a URL, and the version of the protocol."""
import sys

import redis

client = redis.Redis.from_url(sys.argv[1], protocol=int(sys.argv[2]))

print(client.get("k:from-node"), client.set("k:bytes", bytes(range(256)), ex=5000), client.get("k:bytes"))
print(client.hset("k:user", mapping={"name": "Zoë", "visits": 1}), client.hincrby("k:user", "visits"))
print(client.hgetall("k:user"), client.type("k:user"), round(client.ttl("k:bytes"), -2))
print(client.zadd("k:scores", {"a": 1.5}), client.zrange("k:scores", 0, -1, withscores=True))
try:
    client.incr("k:user")
except redis.ResponseError as error:
    print(error)

# It writes all of a pipeline before it reads.
for transaction in (False, True):
    pipeline = client.pipeline(transaction=transaction)
    for i in range(3000):
        pipeline.incr(f"k:n{i % 100}").get(f"k:n{i % 100}")
    print(pipeline.execute()[-4:])


def count(pipeline):
    seen = int(pipeline.get("other") or 0)
    pipeline.multi()
    pipeline.set("other", seen + 1).incr("k:n0")


print(client.transaction(count, "other"))
with client.lock("lock", timeout=10):
    print(sorted(client.scan_iter("k:n1*")))

subscriber = client.pubsub()
subscriber.subscribe("news")
print(subscriber.get_message(timeout=30))
client.publish("news", "hello")
print(subscriber.get_message(timeout=30))
