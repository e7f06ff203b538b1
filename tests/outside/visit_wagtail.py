"""Builds, edits and searches the site that `wagtail start shop` made, and prints what it sees."""

import os
import re
import sys

import django
from django.core.management import call_command

sys.path.insert(0, ".")
os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings.dev"
django.setup()


def main():
    from django.apps import apps
    from django.contrib.auth.models import User
    from django.test import Client
    from home.models import HomePage

    call_command("migrate")
    home = HomePage.objects.get()
    for number in range(12):
        page = HomePage(title=f"{('Rye bread', 'Crème brûlée', 'Tea')[number % 3]} {number}")
        home.add_child(instance=page).save_revision().publish()

    client = Client()
    client.force_login(User.objects.create_superuser("editor"))
    for url in (
        "/search/?query=bread",
        "/search/?query=brûlée",
        "/search/?query=absent",
        page.url,
        "/admin/pages/search/?q=tea",
        f"/admin/pages/{home.pk}/",
        f"/admin/pages/{page.pk}/history/",
    ):
        response = client.get(url)
        titles = set(re.findall(r"(?:Rye bread|Crème brûlée|Tea) \d+", response.text))
        print("GET", url, response.status_code, sorted(titles))
    for model in apps.get_models():
        print(model._meta.label, model._base_manager.count())


main()
