"""A tenant with enough signers to adapt a model to."""

from signing import BANK
from support import pen

from mmsign.serving.store.signer_record import SignerRecord


def enrol_tenant(store, signers, genuine=4, skilled=0):
    """Straight into the store, since no template is needed."""
    with store.database.writing() as connection:
        for signer in range(signers):
            record = SignerRecord.opened_or_created(store, connection, BANK.tenant, str(signer))
            for label, count in (("genuine", genuine), ("skilled", skilled)):
                if count:
                    record.add_references([(pen(number, signer, label), label) for number in range(count)], "enrolled")
