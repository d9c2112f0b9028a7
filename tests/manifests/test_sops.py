import pytest

import kapplyx
from tests.support import objects as o

CIPHERTEXT = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"
BLOCK = {"sops": {"mac": CIPHERTEXT, "version": "3.9.0"}}


@pytest.mark.parametrize(
    "document",
    [
        {**o.secret(value=CIPHERTEXT), **BLOCK},
        o.secret(value=CIPHERTEXT),
        {**o.widget("a", spec={"password": CIPHERTEXT}), **BLOCK},
        {
            "apiVersion": CIPHERTEXT,
            "kind": CIPHERTEXT.replace("c2Vj", "sops"),
            "metadata": {"name": CIPHERTEXT},
            **BLOCK,
        },
        {"apiVersion": "v1", "kind": "List", "items": [o.deployment(image=CIPHERTEXT)], **BLOCK},
        {"apiVersion": "v1", "kind": "List", "items": [o.config_map(data={"a": CIPHERTEXT})]},
    ],
)
def test_an_encrypted_file_is_refused_with_the_way_to_decrypt_it(kx, document):
    file = kx.write(document)
    (line,) = kx("apply", "--validate", "ignore", "-f", file, code=2).err.splitlines()
    assert line.startswith(f"error: {file}:2: ") and line.endswith("sops --decrypt FILE | kapplyx apply -f -")


def test_what_is_meant_to_be_decrypted_in_the_cluster_is_read(kx):
    for_an_operator = o.make("isindir.github.com/v1alpha3", "SopsSecret", "a", spec={"a": CIPHERTEXT}, **BLOCK)
    for_a_pod = o.config_map(data={"secrets.yaml": f"password: {CIPHERTEXT}\n"})
    assert len(kapplyx.load_manifests(kx.write(for_an_operator, for_a_pod))) == 2
