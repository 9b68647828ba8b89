package webhook

import "strings"

func ecr() sender { return sender{routes: []string{"ecr"}, decode: decodeECR} }

// decodeECR reads an EventBridge event. A replica's event has the replica's
// account and region, which is where its workloads pull from.
func decodeECR(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		DetailType      jsonString `json:"detail-type"`
		Account, Region jsonString
		Detail          struct {
			Result     jsonString
			Action     jsonString `json:"action-type"`
			Repository jsonString `json:"repository-name"`
			Tag        jsonString `json:"image-tag"`
			Digest     jsonString `json:"image-digest"`
		}
	}](doc)
	detail := body.Detail
	switch {
	case err != nil:
		return nil, err
	case body.DetailType == "":
		return []event{missingField("detail-type")}, nil
	case !body.DetailType.is("ECR Image Action", "ECR Replication Action"):
		return []event{notPush("detail-type", body.DetailType)}, nil
	case !detail.Action.is("PUSH", "REPLICATE"):
		return []event{notPush("detail.action-type", detail.Action)}, nil
	case !detail.Result.is("SUCCESS"):
		return []event{notPush("detail.result", detail.Result)}, nil
	case body.Account == "":
		return []event{missingField("account")}, nil
	case body.Region == "":
		return []event{missingField("region")}, nil
	}
	hosts := ecrHosts(body.Account, body.Region)
	e := pushAt(hosts[0], detail.Repository, detail.Tag, detail.Digest)
	for _, host := range hosts[1:] {
		e.otherNames = append(e.otherNames, cleanName(pushAt(host, detail.Repository, "", "").name))
	}
	return []event{e}, nil
}

// ecrHosts returns the names of one registry, since an event does not say which of them workloads pull
// from. The ordinary one comes first, then its FIPS form, then the dual-stack form of each.
func ecrHosts(account, region jsonString) []jsonString {
	domain, dualStackDomain := awsDomains(region)
	return []jsonString{
		account + ".dkr.ecr." + region + "." + domain,
		account + ".dkr.ecr-fips." + region + "." + domain,
		account + ".dkr-ecr." + region + "." + dualStackDomain,
		account + ".dkr-ecr-fips." + region + "." + dualStackDomain,
	}
}

// awsDomains tells China and the European Sovereign Cloud from the other regions.
func awsDomains(region jsonString) (domain, dualStackDomain jsonString) {
	switch area, _, _ := strings.Cut(strings.ToLower(string(region)), "-"); area {
	case "cn":
		return "amazonaws.com.cn", "on.amazonwebservices.com.cn"
	case "eusc":
		return "amazonaws.eu", "amazonwebservices.eu"
	}
	return "amazonaws.com", "on.aws"
}
