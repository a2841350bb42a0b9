"""Have the database itself refuse to rewrite what was used, charged or credited."""

from django.db import migrations

FUNCTION = """
CREATE FUNCTION billing_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING MESSAGE = TG_ARGV[0], ERRCODE = 'integrity_constraint_violation';
END $$
"""


def refuse(table: str, event: str, condition: str, message: str) -> migrations.RunSQL:
    name = f"refuse_{event.lower()}"
    return migrations.RunSQL(
        f"CREATE TRIGGER {name} BEFORE {event} ON {table} FOR EACH ROW WHEN ({condition}) "
        f"EXECUTE FUNCTION billing_refuse('{message}')",
        f"DROP TRIGGER {name} ON {table}",
    )


def changes_more_than(column: str) -> str:
    return f"to_jsonb(OLD) - '{column}' <> to_jsonb(NEW) - '{column}'"


INVOICE = "A closed invoice cannot be changed or deleted. Add a credit instead."
CREDIT = "A credit cannot be changed or deleted."
INTERVAL = "Metered usage cannot be changed or deleted. Add a credit instead."
RATE = "A rate that has come into force cannot be changed or deleted. Set a new one instead."


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial")]

    operations = [
        migrations.RunSQL(FUNCTION, "DROP FUNCTION billing_refuse"),
        refuse("billing_invoice", "UPDATE", changes_more_than("paid_at"), INVOICE),
        refuse("billing_invoice", "DELETE", "true", INVOICE),
        refuse("billing_credit", "UPDATE", "true", CREDIT),
        refuse("billing_credit", "DELETE", "true", CREDIT),
        refuse("billing_interval", "UPDATE", f"OLD.ended_at IS NOT NULL OR {changes_more_than('ended_at')}", INTERVAL),
        refuse("billing_interval", "DELETE", "true", INTERVAL),
        refuse("billing_rate", "UPDATE", "least(OLD.starts_at, NEW.starts_at) <= clock_timestamp()", RATE),
        refuse("billing_rate", "DELETE", "OLD.starts_at <= clock_timestamp()", RATE),
    ]
