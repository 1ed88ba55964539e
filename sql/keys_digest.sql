-- The digest is stored data: no value in this file may ever change.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- The values were computed outside the extension, from the format that digest.c describes.
CREATE TEMP TABLE pinned (key serial, request jsonb, digest uuid);
INSERT INTO pinned (request, digest) VALUES
    ('null', '594e519a-e499-312b-2943-3b7dd8a97ff0'),
    ('true', 'e3b98a4d-a31a-127d-4bde-6e43033f66ba'),
    ('false', '252f10c8-3610-ebca-1a05-9c0bae8255eb'),
    ('0', 'fd874008-39d7-7a68-84dc-3b634ce294ad'),
    ('1', '5bd59aee-6a03-a6fb-0c42-5861795a81e0'),
    ('-12345.6780', '678b27cf-b2ed-5c0c-fd27-9e4a51617540'),
    ('0.00001', '6a1d2870-39da-9b74-a72c-354be9c0859b'),
    ('1e40', '7089d414-2150-0e90-c2b3-88a5914716cd'),
    ('9007199254740993', '9847975c-71f2-08a4-44f7-54f17ed2760b'),
    ('""', '9d1ad795-33ff-47fc-ea9a-3a6250cc0077'),
    ('"é日本"', '821360f3-4cd1-245a-ad4f-31ac88487248'),
    ('[]', '8de8cd75-798a-ab2c-ec56-bcc45f463021'),
    ('{}', 'fc4a3d5a-f293-d9a8-fb36-3eb5443024d2'),
    ('[1, "1", [null]]', 'b6b59235-6fe6-53ee-9867-02ed67b4dec4'),
    ('{"order": 7, "cents": 500}', 'fddd5270-f96b-9830-f902-535b1903de85'),
    ('{"é": 1, "zz": {"b": [], "a": true}, "y": 2}', '269c6101-dec1-60fe-8866-39856bd035f2'),
    (to_jsonb(repeat('x', 5000)), 'bc3367be-cb8e-f631-4f8f-cb40d7eba058'),
    ((SELECT jsonb_agg(i) FROM generate_series(1, 1000) i), '2afae743-6afc-40de-e518-edd9db2062a9');
SELECT bool_and(once('digest', key::text, request)) FROM pinned;
SELECT left(request::text, 50), k.digest = p.digest
FROM pinned p JOIN keys k ON (k.scope, k.key) = ('digest', p.key::text) ORDER BY p.key;

-- execute's request is its statement, then its params.
SELECT executed FROM execute('digest', 'params', 'SELECT $1::int, $2', '[100, "a"]');
SELECT digest = '890895e2-f2be-83c8-e133-f17884fc2f52' FROM keys WHERE (scope, key) = ('digest', 'params');
SELECT executed FROM execute('digest', 'no params', 'SELECT 1', NULL);
SELECT digest = '25f5e7e7-29af-fe6c-7d6a-241413d00ba3' FROM keys WHERE (scope, key) = ('digest', 'no params');
