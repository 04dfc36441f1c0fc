-- Times are seconds since 1970. Lists of names are stored as ",hum,hiss,".

CREATE TABLE events (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    grp TEXT NOT NULL,
    device TEXT NOT NULL,
    clip TEXT NOT NULL,
    time REAL NOT NULL,
    seconds REAL NOT NULL,
    score REAL,
    tail REAL,
    flagged INTEGER NOT NULL,
    faulty INTEGER NOT NULL,  -- flagged for a fault, whatever its score
    faults TEXT NOT NULL,
    causes TEXT NOT NULL,
    kind TEXT NOT NULL,       -- alike for near-duplicates
    refit INTEGER NOT NULL,
    cluster INTEGER,          -- -1 is on the map, but in no cluster
    x REAL,
    y REAL,
    nearest TEXT,
    draw INTEGER NOT NULL,    -- a hash of the id: its lowest values are a repeatable random sample
    arrived REAL NOT NULL
);
CREATE INDEX events_by_score ON events (score DESC) WHERE score IS NOT NULL;
CREATE INDEX events_by_tail ON events (flagged, tail, faulty) WHERE NOT faulty;
CREATE INDEX events_flagged ON events (n) WHERE flagged;
CREATE INDEX events_by_draw ON events (draw, arrived);
CREATE INDEX events_by_device ON events (device, grp, time, clip);
CREATE INDEX events_by_refit ON events (grp, refit, draw);
CREATE INDEX events_by_cluster ON events (grp, cluster, draw);

-- Each event's whole JSON, compressed, and apart so that scans of `events` stay short.
CREATE TABLE bodies (n INTEGER PRIMARY KEY, json BLOB NOT NULL);

-- Running counts, so that no page counts events.
CREATE TABLE devices (
    device TEXT,
    grp TEXT,
    events INTEGER NOT NULL,
    scored INTEGER NOT NULL,
    flagged INTEGER NOT NULL,
    faulty INTEGER NOT NULL,
    heard REAL NOT NULL,
    PRIMARY KEY (device, grp)
) WITHOUT ROWID;

CREATE TABLE clusters (
    grp TEXT,
    refit INTEGER,
    cluster INTEGER,
    events INTEGER NOT NULL,
    PRIMARY KEY (grp, refit, cluster)
) WITHOUT ROWID;

CREATE TRIGGER count_in AFTER INSERT ON events BEGIN
    INSERT INTO devices
    VALUES (new.device, new.grp, 1, new.score IS NOT NULL, new.flagged, new.faulty,
            new.time + new.seconds)
    ON CONFLICT DO UPDATE SET
        events = events + 1, scored = scored + excluded.scored,
        flagged = flagged + excluded.flagged, faulty = faulty + excluded.faulty,
        heard = max(heard, excluded.heard);
    INSERT INTO clusters SELECT new.grp, new.refit, new.cluster, 1 WHERE new.cluster IS NOT NULL
    ON CONFLICT DO UPDATE SET events = events + 1;
END;

CREATE TRIGGER count_out AFTER DELETE ON events BEGIN
    UPDATE devices SET
        events = events - 1, scored = scored - (old.score IS NOT NULL),
        flagged = flagged - old.flagged, faulty = faulty - old.faulty
    WHERE device = old.device AND grp = old.grp;
    DELETE FROM devices WHERE device = old.device AND grp = old.grp AND events = 0;
    UPDATE clusters SET events = events - 1
    WHERE grp = old.grp AND refit = old.refit AND cluster = old.cluster;
    DELETE FROM clusters
    WHERE grp = old.grp AND refit = old.refit AND cluster = old.cluster AND events = 0;
    DELETE FROM bodies WHERE n = old.n;
    DELETE FROM queue WHERE n = old.n;
    DELETE FROM sounds WHERE n = old.n;
END;

-- Repeats what the queue page filters and sorts by, and is stored in the order that it groups by.
CREATE TABLE queue (
    section TEXT,
    incident INTEGER,
    n INTEGER,
    urgency REAL NOT NULL,
    grp TEXT NOT NULL,
    device TEXT NOT NULL,
    time REAL NOT NULL,
    faults TEXT NOT NULL,
    refit INTEGER NOT NULL,
    comparison INTEGER,       -- the normal clip that it is shown beside
    labelled INTEGER NOT NULL,
    expired INTEGER NOT NULL,
    PRIMARY KEY (section, incident, n)
) WITHOUT ROWID;
CREATE UNIQUE INDEX queue_by_event ON queue (n);

-- By id and not by n: a label outlives its audio, and a scan's event outlives a rescan.
CREATE TABLE labels (
    id TEXT PRIMARY KEY,
    device TEXT NOT NULL,
    label TEXT NOT NULL,
    note TEXT NOT NULL,
    time REAL NOT NULL
) WITHOUT ROWID;

-- What the judge has yet to be told, in order. With no event, it is to forget the device.
CREATE TABLE outbox (
    step INTEGER PRIMARY KEY AUTOINCREMENT,
    grp TEXT NOT NULL,
    device TEXT NOT NULL,
    event TEXT,
    label TEXT,
    tracks BLOB
);

-- Copies from Kafka. A row with no audio is `expired`, or was dropped to make room.
CREATE TABLE sounds (
    n INTEGER PRIMARY KEY,
    arrived REAL NOT NULL,
    expired INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    tracks BLOB,
    flac BLOB
);
CREATE INDEX sounds_kept ON sounds (arrived, bytes) WHERE bytes > 0;

CREATE TRIGGER note_expiry AFTER INSERT ON sounds WHEN new.expired BEGIN
    UPDATE queue SET expired = 1 WHERE n = new.n;
END;

-- Hashes of deleted devices' ids, so that an old event delivered again does not bring one back.
CREATE TABLE forgotten (device BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;

-- How far the source has been read: Kafka's offsets, or a file's hash.
CREATE TABLE progress (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
