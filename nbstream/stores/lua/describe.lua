-- The model's header and its classes, as of one moment.
-- KEYS: model, documents.
return {redis.call('HGETALL', KEYS[1]), redis.call('HKEYS', KEYS[2])}
