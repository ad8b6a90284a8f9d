-- Format 2. Runs as one transaction, and only when steward.format is missing.
DO $schema$ BEGIN
    -- Two processes may start together. The number is "steward" in ASCII.
    PERFORM pg_advisory_xact_lock(x'73746577617264'::bigint);
    IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'steward' AND tablename = 'format') THEN
        RETURN;
    END IF;
    IF getdatabaseencoding() NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE 'the database has encoding %, and records need UTF8', getdatabaseencoding();
    END IF;
    -- IF NOT EXISTS would ask for the right to create a schema even when there is one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'steward') THEN
        CREATE SCHEMA steward;
    END IF;

    CREATE TABLE steward.format (version integer NOT NULL);
    INSERT INTO steward.format VALUES (2);

    CREATE TABLE steward.relationships (
        id text COLLATE "C" PRIMARY KEY,
        revision bigint NOT NULL DEFAULT 0,
        -- A writer that keeps losing reserves the next append for a moment.
        reserved_by bigint,
        reserved_during tstzrange
    ) WITH (fillfactor = 50);

    CREATE TABLE steward.records (
        relationship text COLLATE "C",
        revision bigint,
        -- Drawn at random for each append, so that its writer knows it again after a lost reply.
        token bigint NOT NULL,
        -- Not jsonb, which would change the bytes that the hash covers.
        line text NOT NULL,
        -- A row that another transaction has put here comes from a backup.
        written_by bigint DEFAULT txid_current(),
        PRIMARY KEY (relationship, revision)
    );

    CREATE TABLE steward.cache (
        relationship text COLLATE "C",
        key text COLLATE "C",
        value bytea NOT NULL,
        PRIMARY KEY (relationship, key)
    );

    -- One call is one transaction, so a client that stalls holds no lock. Calling it again with the
    -- same token changes nothing and gives the same answer.
    CREATE FUNCTION steward.append_v2(
        _id text, _after bigint, _lines text[], _token bigint, _writer bigint, _reserve_ms integer,
        OUT appended boolean, OUT last bigint
    ) LANGUAGE plpgsql AS $append$
    DECLARE
        _now timestamptz := clock_timestamp();
    BEGIN
        IF _after = 0 THEN
            INSERT INTO steward.relationships (id) VALUES (_id) ON CONFLICT DO NOTHING;
        END IF;
        UPDATE steward.relationships
            SET revision = _after + cardinality(_lines), reserved_by = NULL, reserved_during = NULL
            WHERE id = _id AND revision = _after
                AND (reserved_by = _writer OR (reserved_during @> clock_timestamp()) IS NOT TRUE)
            RETURNING revision INTO last;
        IF FOUND THEN
            INSERT INTO steward.records
                SELECT _id, _after + place, _token, line
                FROM unnest(_lines) WITH ORDINALITY AS batch (line, place);
            appended := true;
            RETURN;
        END IF;

        last := coalesce((SELECT revision FROM steward.relationships WHERE id = _id), 0);
        appended := EXISTS (
            SELECT FROM steward.records
            WHERE relationship = _id AND revision = _after + 1 AND token = _token
        );
        IF NOT appended AND last > _after AND _reserve_ms > 0 THEN
            SET LOCAL synchronous_commit = off;
            UPDATE steward.relationships
                SET reserved_by = _writer,
                    reserved_during = tstzrange(_now, _now + _reserve_ms * interval '1 ms')
                WHERE id = _id AND (reserved_during @> clock_timestamp()) IS NOT TRUE;
        END IF;
    END $append$;
END $schema$;
