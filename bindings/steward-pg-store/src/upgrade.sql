-- From format 1 to 2. Runs as one transaction, just before the first append or erasure.
DO $upgrade$ BEGIN
    -- Two processes may start together. The lock is the one under which the schema is created.
    PERFORM pg_advisory_xact_lock(x'73746577617264'::bigint);
    IF (SELECT max(version) FROM steward.format) = 1 THEN
        UPDATE steward.format SET version = 2;
        -- In two steps, so that no row is rewritten.
        ALTER TABLE steward.records ADD COLUMN written_by bigint;
        ALTER TABLE steward.records ALTER COLUMN written_by SET DEFAULT txid_current();
        -- A session looks at the format only when it starts. This stops the appends of an older
        -- release that is still connected, and keeps the grants on the function.
        ALTER FUNCTION steward.append(text, bigint, text[], bigint, bigint, integer)
            RENAME TO append_v2;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE 'the schema steward has format 1, and only its owner can raise it to 2 (%); '
        'make one change as that role', SQLERRM;
END $upgrade$;
